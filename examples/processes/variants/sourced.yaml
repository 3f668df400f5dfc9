description: Research a topic, have an editor review the draft, and publish it.
version: 1.0.0
result: {artifact: briefing, version: last}

ceiling:
  skills: [house-style]
  max_tokens: 600

tasks:
  research:
    identity: You are a researcher. You list facts, each with its source.
    prompt: "List three facts about this topic: {{ input }}"
    settings: {temperature: 0, max_tokens: 300}
    output: notes
  draft:
    identity: You are a writer.
    skills: [house-style]
    prompt: |
      Write a briefing on: {{ input }}
      End with a line that starts with "Sources:".

      Notes:
      {{ notes }}

      Your last draft and the editor's comment on it, if there are any:
      {{ draft }}
      {{ review.comment }}
    artifact: draft
  publish:
    identity: You prepare approved text for publication, and change nothing in it.
    prompt: |
      Put a title above this briefing:

      {{ draft }}
    artifact: briefing

people:
  review:
    key: editorial-review
    prompt: |
      May this briefing be published?

      {{ draft }}
    options: [approve, deny, refine]
    max_visits: 3
