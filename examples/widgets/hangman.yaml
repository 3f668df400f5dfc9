# apex refine hangman --experiment widgets/hangman.yaml
subject: hangman
cases: hangman-cases.yaml
rounds: 5
budget: {max_trials: 400}
