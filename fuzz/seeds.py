"""Samples of the formats that `examples/` and `tests/` hold no file of."""
# ruff: noqa: E501

import json

SKILL = """---
name: probe
description: >-
  Probe a thing: gently, when asked.
version: 1.2.3
allowed-tools: [Read, "Bash(git:*)"]
metadata: {version: "1.0", author: a}
improvement_history:
  - {version: 1.2.3, reason: First}
---
# Probe <!-- apex-lint: disable-line broken-link -->

See [the API](references/api.md#top), [b][c] and `{baseDir}/scripts/run.py`.

```sh
rm -rf /data && git push --force
```

[c]: <../other file.md>
"""
CASES = """- id: a
  role: regression
  prompt: Go
  files: {in/a.txt: hello}
  threshold: 0.5
  assert:
    - {type: not-regex, value: '(?<n>a)\\k<n>[^]\\u{1F600}\\d{2,}', flags: im, count: 2, weight: 2}
    - {type: json-schema, value: {type: object, required: [a]}, select: {file: a.json, path: a.0}}
    - {type: contains-any, value: [a, b], over: replies}
    - {type: tool-used, value: Read, min: 1, max: 2, input_match: x}
    - {type: tool-order, before: Read, after: Edit}
    - {type: file-exists, value: "**/*.md"}
    - {type: command, value: "python check.py 'a b'", timeout: 5}
    - {type: latency, threshold: 5}
- conversation: [One, {role: assistant, content: Two}, Three]
  player: {goal: Trip it, turns: 6}
  files: [cases.yaml]
  assert: [{type: hangman}, {type: equals, value: {a: 1}}]
- {prompt: What time is it?, should_trigger: false}
"""
PROMPTFOO = """prompts: ["Say {{ word | upper }}{% if loud %}!{% endif %}", {raw: "{{word}}", label: b}]
providers: [echo]
defaultTest: {vars: {loud: false}, assert: [{type: icontains, value: "{{word}}"}]}
tests:
  - {description: d, vars: {word: [a, "{{ b }}"], loud: true}, threshold: 0.5}
  - {vars: {word: c}, assert: [{type: is-json, value: {type: object}}, {type: regex, value: a+}]}
"""
CSV = 'word,__expected1,__expected2,__description,__threshold\r\nc,"contains-any: x, y",latency(50),Third,0.5\r\nd,not-regex: d+,is-json,,\r\n'
_EVAL = {"id": 1, "prompt": "Go", "expected_output": "Kind", "files": [], "expectations": ["It is kind"]}
_TYPED = {"id": "b", "prompt": "Do", "assertions": [{"type": "contains", "value": "a"}, {"text": "Short"}]}
EVALS = json.dumps({"skill_name": "greet", "evals": [_EVAL, _TYPED]})
TRIGGERS = json.dumps([{"query": "Greet", "should_trigger": True}, {"query": "No", "should_trigger": False}])
ROUTING = json.dumps({"should_trigger": ["Greet"], "should_not_trigger": ["No"]})
PLUGIN_CASE = """schema_version: "1.1"
name: first
tags: [a]
execution: {prompt: Go, max_turns: 3, timeout_seconds: 9, allowed_tools: [Read]}
graders:
  - {name: a, type: regex, pattern: ^FAIL, flags: m, match: not_contains, target: {source: file, path: o.txt}}
  - {name: b, type: llm, criteria: Is kind, weight: 3}
  - {name: c, type: tool_used, tool: Skill, input_match: demo}
  - {name: d, type: tool_order, before: Read, after: {tool: Edit, input_match: x}}
  - {name: e, type: file_exists, path: "*.md"}
"""
JUNIT = """<?xml version="1.0" encoding="utf-8"?>
<testsuites><testsuite name="a"><testcase classname="skills.greet.t" name="b" file="skills/greet/t.py">
<failure message="no &amp; no"><![CDATA[Trace
E  assert 1 == 2]]></failure></testcase><testcase name="c"><error/></testcase></testsuite></testsuites>
"""
EXPERIMENT = """subject: greet
hypothesis: If it is told, it does.
runner: {kind: openai, base_url: "http://127.0.0.1:9/v1", model: small, temperature: 0, max_tokens: 24}
judge: {kind: anthropic, base_url: "http://127.0.0.1:9", model: small, prices: {input: 1, output: 2}}
variants: {B: {append: Be kind.}, C: {without_skill: true}, D: {path: ../skills/greet}}
cases: [cases.json]
split: all
selector: {path: a.0}
guardrails: {max_token_increase: 50%}
rounds: 5
concurrency: 2
budget: {max_trials: 1000, max_seconds: 60, max_tokens: 100000}
"""
SETTINGS = """schema_version: 1
name: atlas
policy: {level: approval, approvers: [tests@example.com]}
policies: {"skills/fare*": record}
views: default-branch
default_branch: main
workflow: false
commit: {auto: true, message: "apex: {{ summary }}", branch_first: false}
skills: {include: [".claude/agents/*.md"], exclude: ["plugins/**"]}
context: {persona: skill_refinery_agent, budget: 9000}
lint: {profile: codex, exclude: [vendor], rules: {long-skill: "off"}, skills: {"gre*": {max_lines: 9}}}
experiments: {rounds: 1, runner: {kind: openai, base_url: "http://127.0.0.1:9/v1", model: small}}
"""
REQUEST = json.dumps(
    {"target": "greet", "failure": "No name", "evidence": ["a"], "root_cause": "b", "append": "Name them."}
    | {"regression_test": "{prompt: Hi, assert: [{type: contains, value: Ada}]}", "verify": ["c"]}
)
PATCHES = (
    "--- a/SKILL.md\n+++ b/SKILL.md\n@@ -8,4 +8,5 @@\n One.\n \n-Two.\n+Deux.\n+Zwei.\n \n",
    "diff --git a/n.sh b/n.sh\nnew file mode 100755\n--- /dev/null\n+++ b/n.sh\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n",
    'diff --git a/SKILL.md "b/caf\\303\\251.md"\nsimilarity index 100%\ncopy from SKILL.md\ncopy to "caf\\303\\251.md"\n',
)  # fmt: skip
AGENT_JSON = (
    '{\n\t"permissions": {"ask": ["a"], "deny": []},\n\t"mcpServers": {"b": {"args": [1.5, null]}}\n}\n'
)
AGENT_TOML = '# Mine\nmodel = "a"\nnote = """\n[x]\n"""\n\n[mcp_servers.b] # b\nargs = [\n  ["c"],\n]\n'
CONDITIONS = (
    '${a.b >= 1.5 && !(c eq "x\\"y")}',
    "= a in [1, 'b', null] or not b",
    "a not in (1, 2) and True",
)
_SUB_AGENT = {"tool_name": "Agent", "tool_input": {"prompt": "Follow skills/greet/SKILL.md"}}
PAYLOADS = (
    {"hook_event_name": "UserPromptSubmit", "prompt": "No, I told you to use the name.", "prompt_id": "p"},
    {"hook_event_name": "PostToolUse", "tool_name": "Skill", "tool_input": {"skill": "greet"}},
    {"hook_event_name": "PostToolUseFailure", "tool_name": "Bash", "tool_use_id": "t", "error": "Exit code 1"}
    | {"tool_input": {"command": "ls"}},
    {"hook_event_name": "PostToolUse", **_SUB_AGENT}
    | {"tool_response": {"status": "failed", "content": [{"type": "text", "text": "FAILED a.py::b"}]}},
    {"hook_event_name": "UserPromptSubmit", "prompt": "<task-notification><tool-use-id>load</tool-use-id>"},
)
STREAMS = (
    'event: a\ndata: {"choices": [{"delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n',
    '{"delta": {"text": "a"}}\n{"message": {"content": [{"text": "b"}]}}\n{"error": {"message": "c"}}\n',
)
