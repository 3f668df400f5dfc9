# apex refine anagram --experiment widgets/anagram.yaml
subject: anagram
cases: anagram-cases.yaml
rounds: 5
budget: {max_trials: 400}
