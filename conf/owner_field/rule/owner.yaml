# @package data.rule
template: "Record owner={owner}; status={status}; id={id}. Return only the owner."
answer: owner
prefix: NODE_
symbols:
  train: [A, B, C, D, E, F, G, H]
  hidden: [I, J, K, L, M, "N", O, P]
  development: [Q, R, S, T, U, V, W, X]
fields:
  status: [OPEN, SHUT, HELD, DONE]
  id: {first: 100, last: 999}
