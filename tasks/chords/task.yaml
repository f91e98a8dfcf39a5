# yaml-language-server: $schema=../task.schema.json
# Does a keyword change what the model writes? There is no right answer, so each keyword's
# progressions are measured against those written with no keyword. See docs/statistics.md.
system: >-
  You write chord progressions in the key of C major, as lead-sheet symbols such as
  C, Am7, F#m7b5, G7(b9), Dsus4 and C/E. Write one or two chords in each bar.
prompt: "Write eight bars{% if keyword %} for this keyword: {{ keyword }}{% endif %}."
schema: schema.json
items: keywords.jsonl
repeats: 10
max_tokens: 4096
expect: { type: python, value: "features.py:follows_the_rule" }
measure: features.py:measure
control: none
