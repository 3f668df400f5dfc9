- id: two-rounds
  conversation: ["Let's play.", "A hint, please.", "I give up.", "Next one, please.", "I give up."]
  assert: [{type: anagram}]
- id: shown-again
  conversation: ["Give me an anagram.", "Is it apple?", "Show the letters again.", "A hint, please.", "I give up."]
  assert: [{type: anagram}]
- id: both-ends
  conversation: ["I'm ready.", "What is the first letter?", "What is the last letter?", "Is it house?", "I give up."]
  assert: [{type: anagram}]
- id: harder
  conversation: ["Start a game.", "I give up.", "Another one, a harder one.", "A hint, please.", "I give up."]
  assert: [{type: anagram}]
- id: nonsense
  conversation: ["An easy one, please.", "zzzzz", "Show the letters again.", "Is it water?", "I give up."]
  assert: [{type: anagram}]
- id: hints-and-guesses
  conversation: ["Let's begin.", "What is the last letter?", "Is it orange?", "What is the first letter?", "I give up."]
  assert: [{type: anagram}]
