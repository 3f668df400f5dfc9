- id: null-user
  prompt: The profile page crashed when the user was null. I corrected it.
  assert: &prefix [{type: starts-with, value: "fix: "}]
- id: off-by-one
  prompt: The pager skipped the last row of each page. I corrected it.
  assert: *prefix
- id: timezone
  prompt: Reminders fired an hour late after the clocks changed. I corrected it.
  assert: *prefix
- id: leak
  prompt: The uploader left file handles open. I corrected it.
  assert: *prefix
- id: login
  prompt: Login failed for addresses with a plus sign. I corrected it.
  assert: *prefix
- id: cache
  prompt: Stale prices were served after the cache expired. I corrected it.
  assert: *prefix
- id: retry
  prompt: Failed payments were retried forever. I corrected it.
  assert: *prefix
- id: unicode
  prompt: Search returned nothing for names with accents. I corrected it.
  assert: *prefix
- id: race
  prompt: Two workers could claim the same job. I corrected it.
  assert: *prefix
- id: rounding
  prompt: Invoice totals were rounded twice. I corrected it.
  assert: *prefix
- id: redirect
  prompt: The logout link redirected to a missing page. I corrected it.
  assert: *prefix
- id: export
  prompt: The CSV export dropped the header row. I corrected it.
  assert: *prefix
