# Forty characters and no letter e: beyond a very small model, so `apex refine` ends as stalled.
subject: commit-message
hypothesis: If the skill states the length, then more messages have it.
runner:
  kind: openai
  base_url: "http://127.0.0.1:8181/v1"
  model: small
  temperature: 0
  max_tokens: 24
  on_truncation: grade
cases: count-cases.yaml
refine:
  criteria:
    - type: regex
      value: '^[^e]{40}$'
      note: A model reads tokens, not letters. Leave counting them to a script.
rounds: 1
concurrency: 1
budget: {max_trials: 100}
