# Run with `apex experiment run examples/processes/sources.yaml`, against any server on this port.
subject: briefing
hypothesis: If the writer is told to end with its sources, more published briefings name them.
runner: {kind: openai, base_url: "http://127.0.0.1:8181/v1", model: small, on_truncation: grade}
variants:
  B: {path: variants/sourced.yaml}
  C: {path: variants/tightened.bpmn}
interactions:
  editorial-review: {mode: grouped, blind: true}
cases: cases.yaml
rounds: 1
