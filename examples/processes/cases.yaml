# `fixtures` are used only where the experiment says `editorial-review: scripted`.
- id: leap-years
  role: regression
  prompt: Why leap years exist
  fixtures: {editorial-review: [{answer: refine, comment: Give one example.}, approve]}
  assert: [{type: contains, value: "Sources:"}]
- id: tides
  role: regression
  prompt: How tides work
  fixtures: {editorial-review: approve}
  assert: [{type: contains, value: "Sources:"}]
- id: primes
  role: regression
  prompt: What a prime number is
  fixtures: {editorial-review: approve}
  assert: [{type: contains, value: "Sources:"}]
- id: sky
  role: regression
  prompt: Why the sky is blue
  fixtures: {editorial-review: approve}
  assert: [{type: contains, value: "Sources:"}]
- id: vaccines
  role: regression
  prompt: How vaccines train immunity
  fixtures: {editorial-review: [{answer: refine, comment: Give one example.}, approve]}
  assert: [{type: contains, value: "Sources:"}]
- id: seasons
  role: regression
  prompt: What causes the seasons
  fixtures: {editorial-review: approve}
  assert: [{type: contains, value: "Sources:"}]
- id: compass
  role: regression
  prompt: How a compass finds north
  fixtures: {editorial-review: approve}
  assert: [{type: contains, value: "Sources:"}]
- id: ice
  role: regression
  prompt: Why ice floats
  fixtures: {editorial-review: approve}
  assert: [{type: contains, value: "Sources:"}]
