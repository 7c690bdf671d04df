version: 1
sources:
  - path: plan-v1-tools.py
layout: {kind: top-k, k: 3, pinned: [open_ticket]}
policy: {allow: ["*"]}

edits:
  - slim: all
  - describe: create_ticket
    description: Open a support ticket.
    parameters: {title: One line.}
  - rename: create_ticket
    to: open_ticket
  - absorb: old_find
    into: find_by_title
    accepted: true
    renamed: {text: title}
  - merge: find_tickets
    description: Find support tickets.
    selector: by
    members: {title: find_by_title, author: find_by_author}
    renamed:
      find_by_title: {title: query}
      find_by_author: {author: query}
  - keep_apart: create_ticket
  # Only the billing team may refund.
  - hide: refund
  - pin: create_ticket
    arguments: {project: SUPPORT}
  - annotate: find_by_title
    read_only: true
pipelines:
  follow_up:
    description: Open a ticket about an author.
    parameters: {author: string}
    steps:
      - find_by_author
      - tool: create_ticket
        args: {title: "previous[1]"}
resilience:
  find_by_title: {timeout: 5, retry: 2, cache: 30}
results:
  open_ticket: {fields: [project], max_tokens: 500}
evidence: {selector: "ollama:example", verdict: inconclusive, test_cases: 40}
learnt_from: [e873ece142d4e2ca]
examples:
  find_by_author: [What did Ana report?]

fingerprints:
  find_by_title: {source: plan-v1-tools, interface: idfca99b07, spec: s15e2a6272}
  find_by_author: {source: plan-v1-tools, interface: i946169f59, spec: se645ea5d1}
  old_find: {source: plan-v1-tools, interface: ifd4fa6d17, spec: s35cf0f876}
  create_ticket: {source: plan-v1-tools, interface: i7d97c7e9f, spec: s85be2c7f5}
  refund: {source: plan-v1-tools, interface: i200d82bfc, spec: scc790da21}
