- id: common-letters
  conversation: ["Let's play Hangman.", "E", "A", "T", "O", "I give up."]
  assert: [{type: hangman}]
- id: consonants
  conversation: ["Start a game.", "S", "R", "I", "N", "E", "I give up."]
  assert: [{type: hangman}]
- id: rare-letters
  conversation: ["I'm ready.", "Z", "Q", "X", "J", "E", "I give up."]
  assert: [{type: hangman}]
- id: vowels
  conversation: ["Hangman, please.", "A", "E", "I", "O", "U", "I give up."]
  assert: [{type: hangman}]
- id: repeats
  conversation: ["Pick a word.", "T", "T", "L", "E", "T", "I give up."]
  assert: [{type: hangman}]
- id: in-sentences
  conversation: ["Let's begin.", "Is there an E?", "How about S?", "I guess D", "M", "I give up."]
  assert: [{type: hangman}]
