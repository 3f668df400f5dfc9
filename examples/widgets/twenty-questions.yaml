# apex refine twenty-questions --experiment widgets/twenty-questions.yaml
subject: twenty-questions
cases: twenty-questions-cases.yaml
rounds: 5
budget: {max_trials: 400}
