"""A prompt of worked examples for the interpreter, which is run once and then kept by the owners.

Question: how tall is X          an example's cue
Property: height                 and its completion
"""

from collections.abc import Iterable, Mapping, Sequence

from peer_experts.llama.chat import Chat, Document
from peer_experts.serving import decoding
from peer_experts.serving.grammar import GuidedGeneration
from peer_experts.serving.shard import Network, Route

ROUTE = Route.INTERPRETER


class FewShot:
    """`labels` begin the two lines of each example. A cue that is given twice runs once."""

    def __init__(
        self,
        network: Network,
        chat: Chat,
        instruction: str,
        labels: tuple[str, str],
        examples: Iterable[tuple[str, ...]],
    ) -> None:
        self.network, self.chat = network, chat
        shown = "".join(f"{labels[0]}: {cue}\n{labels[1]}: {text}\n" for cue, text in examples)
        body, self._first, self._second = chat.continuations([shown, *(f"{x}:" for x in labels)])
        opening = chat.prompts([[("user", instruction)]])[0]
        self._preamble = decoding.kept(network, ROUTE, opening + body)

    def complete(self, cues: Iterable[str], limit: int) -> dict[str, str]:
        """The line that the model writes for each cue, of at most `limit` tokens."""
        end = self.chat.continuations(["\n"])[0][-1]
        prompts = self._prompts(cues)
        return self._written({c: decoding.FreeGeneration(prompts[c], limit, end) for c in prompts})

    def choose(self, choices: Mapping[str, Iterable[str]]) -> dict[str, str]:
        """As `complete`, but each cue's line must be one of its choices."""
        return self._written(
            {
                cue: GuidedGeneration(prompt, [[*self._lines(choices[cue]).values()]])
                for cue, prompt in self._prompts(choices).items()
            }
        )

    def log_likelihoods(
        self, pairs: Iterable[tuple[str, str]], with_cues: bool = False
    ) -> dict[tuple[str, str | None], float]:
        """Of each completion after its cue. `with_cues` adds each cue's own, as `(cue, None)`."""
        distinct = [*dict.fromkeys(pairs)]
        prompts = self._prompts(cue for cue, _ in distinct)
        lines = self._lines(text for _, text in distinct)
        documents: dict[tuple[str, str | None], Document] = {
            (cue, text): Document(prompts[cue], lines[text]) for cue, text in distinct
        }
        if with_cues:
            cues = self._lines(prompts)
            documents |= {(cue, None): Document(self._first, cues[cue]) for cue in cues}
        scores = decoding.log_likelihoods(
            self.network, ROUTE, [*documents.values()], self._preamble
        )
        return dict(zip(documents, scores, strict=True))

    def _written(self, generations: Mapping[str, decoding.Generation]) -> dict[str, str]:
        decoding.generate(self.network, ROUTE, [*generations.values()], self._preamble)
        return {
            cue: self.chat.decode(generation.generated).partition("\n")[0].strip()
            for cue, generation in generations.items()
        }

    def _prompts(self, cues: Iterable[str]) -> dict[str, list[int]]:
        return {cue: self._first + line + self._second for cue, line in self._lines(cues).items()}

    def _lines(self, texts: Iterable[str]) -> dict[str, list[int]]:
        """The tokens of each text as the rest of a line, after its label."""
        distinct: Sequence[str] = [*dict.fromkeys(texts)]
        lines = self.chat.continuations([f" {text}\n" for text in distinct])
        return dict(zip(distinct, lines, strict=True))
