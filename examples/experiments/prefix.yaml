# A real directive against a placebo. Any OpenAI-compatible server will do.
subject: commit-message
hypothesis: If the skill names the prefix, then more messages carry it, at no more than 50% extra tokens.
runner:
  kind: openai
  base_url: "http://127.0.0.1:8181/v1"
  model: small
  temperature: 0
  # Only the start of a message is checked, so a reply that runs on is graded all the same.
  max_tokens: 24
  on_truncation: grade
variants:
  B: {append: "Always begin the message with 'fix: '."}
  placebo: {append: Always write the message with care.}
cases: prefix-cases.yaml
guardrails: {max_token_increase: 50%}
rounds: 1
concurrency: 1
budget: {max_trials: 100}
