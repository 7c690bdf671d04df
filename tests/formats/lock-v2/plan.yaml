# A toolhone plan. Loading it starts the programs that it names.
# Edit it freely: 'toolhone curate' keeps every edit that you add, change or comment on.
version: 1

target: mcp

new_tools: hold

sources:
  - name: desk
    command: python3
    args: [server.py, desk.json]
    copied: c3cafc9c
  - name: wiki
    command: python3
    args: [server.py, wiki.json]
    copied: ca700078
  - path: shop.json

layout:
  embedder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2

profiles:
  support:
    sources:
      - desk
    policy:
      read_only: true

edits:
  - rename: get
    to: desk_get
    accepted: false
    reason: "'get' does not say what it acts on"
    tokens: 1
    auto: a6d148c3
  - annotate:
      - get
    read_only: true
    accepted: false
    reason: desk gives no hints; by their wording these seem only to read. Take out any that changes something
    auto: adde5405

fingerprints:
  desk_search: {source: desk, name: search, risk: read, interface: i5dd607613, spec: s61637dc24, output: o2ea4dfc4f}
  close_ticket: {source: desk, risk: destructive, interface: i92bdc0b43, spec: s838cdc1a7}
  get: {source: desk, risk: write, interface: ia435c5ec8, spec: s9f1b71247}
  wiki_search: {source: wiki, name: search, risk: read, interface: i5dd607613, spec: s9cde35c13, output: o2ea4dfc4f}
  get_order: {source: shop, risk: write, interface: id70a66b33, spec: s14e9385e4, endpoint: ecec4d7efa, server: hf0b083fa5}
  pay_order: {source: shop, risk: write, interface: id7d12f446, spec: s70c884090, endpoint: e05277693f, server: hf0b083fa5}

instructions:
  desk: t0163761a7
