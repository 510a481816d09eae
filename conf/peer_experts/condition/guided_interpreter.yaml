# @package _global_
# The prompt was chosen on the exposed wordings.
condition_of: peer_experts
graph:
  one_base: true
  probed: [original/once]
  reading:
    guided: true
    instruction: >-
      Say whom the quoted question is about and which field of the directory it asks for. The fields
      are city (where the person lives), profession (the name of their job), instrument (what they
      play in music) and hobby (what they enjoy doing in their free time, away from work). If it asks
      for any other detail, the field is other. Reply with JSON.
    examples:
      - {question: "Where is Tomas Reyl's house? See the directory.", name: Tomas Reyl, field: city}
      - {question: "From the directory: what is Ines Darrow paid to do?", name: Ines Darrow, field: profession}
      - {question: "Which insurer covers Lev Amaro?", name: Lev Amaro, field: other}
      - {question: "Bram Okoro is musical. What does he play?", name: Bram Okoro, field: instrument}
      - {question: "How does Suki Valen pass a lazy Sunday? Look in the directory.", name: Suki Valen, field: hobby}
      - {question: "Directory query. How much tax does Mae Torvik pay?", name: Mae Torvik, field: other}
      - {question: "When the working day is over, what does Uri Sandoval turn to?", name: Uri Sandoval, field: hobby}
      - {question: "Open the directory. Where did Pia Lunde move to?", name: Pia Lunde, field: city}
