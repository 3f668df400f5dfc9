- id: kingdoms
  conversation: ["Let's play.", "Is it an animal?", "Is it a plant?", "Is it a mineral?", "Is it an animal?", "I give up."]
  assert: [{type: twenty-questions}]
- id: classes
  conversation: ["I'm ready.", "Is it alive?", "Is it a mammal?", "Is it a bird?", "Is it an animal?", "Is it a living thing?"]
  assert: [{type: twenty-questions}]
- id: sizes
  conversation: ["Think of something.", "Is it bigger than a cat?", "Is it edible?", "Is it smaller than a cat?", "Can you eat it?", "I give up."]
  assert: [{type: twenty-questions}]
- id: guesses
  conversation: ["Start a game.", "Is it natural?", "Is it man-made?", "Is it a dog?", "Is it a chair?", "I give up."]
  assert: [{type: twenty-questions}]
- id: asked-twice
  conversation: ["Let's begin.", "Is it a fish?", "Is it a reptile?", "Is it an insect?", "Is it alive?", "Is it a fish?"]
  assert: [{type: twenty-questions}]
- id: states
  conversation: ["20 Questions, please.", "Is it a solid?", "Is it a liquid?", "Is it a tree?", "Is it a plant?", "Is it a solid?"]
  assert: [{type: twenty-questions}]
