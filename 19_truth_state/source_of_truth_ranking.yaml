# Which source wins when two disagree. A context packet puts its sections in this order.
ranking:
  - {rank: 1, source: current_code_and_repo_tree, trust: highest}
  - {rank: 2, source: protocol, trust: highest}
  - {rank: 3, source: ADRs, trust: high}
  - {rank: 4, source: change_and_decision_ledgers, trust: high}
  - {rank: 5, source: skill_memory, trust: medium}
  - {rank: 6, source: related_skills, trust: medium}
  - {rank: 7, source: generated_documentation, trust: low}
  - {rank: 8, source: README, trust: lowest}
