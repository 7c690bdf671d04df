"""A developer's jobs on nine MCP servers, commonest first. A large model wrote them.

A job is a request and the calls that it needs. Each call has the tools that would do, a value that
its arguments must hold, and a stand-in for the server's answer. `{n}` is a number, new each time.
"""

# ruff: noqa: E501

REPO = {"full_name": "acme/shop", "default_branch": "main", "private": True}
ISSUE = {"state": "open", "title": "Checkout fails for saved cards", "user": {"login": "dev-{n}"}}
ISSUE |= {"labels": ["bug", "payments"], "comments": 3, "created_at": "2026-11-02T09:14:00Z"}
ISSUE |= {"body": "Paying with a saved card returns a 502 since the last deploy. " * 6}
ISSUES = [ISSUE | {"number": 100 + n, "body": "See the attached log."} for n in range(8)]
PULL = ISSUE | {"head": {"ref": "fix-{n}", "sha": "9f2c{n}e1"}, "base": {"ref": "main"}}
CHAT = {"ok": True, "messages": [{"user": f"U{n}", "ts": f"17{n}.01", "text": "Deploy is done, " * 3} for n in range(9)]}  # fmt: skip
CODE = "def total(lines):\n    return sum(line.price * line.count for line in lines)\n\n" * 12
DIFF = (
    "diff --git a/cart.py b/cart.py\n@@ -4,2 +4,2 @@\n-    tax = 0.21\n+    tax = rate(country)\n"
    * 5
)
LOG = "".join(
    f"Commit: a{n}f9\nAuthor: dev\nMessage: Tidy the cart, part {n}\n\n" for n in range(8)
)
READ, OK = "read_text_file|read_file", {"ok": True}

JOBS = [
    ("What is issue {n} of acme/shop about?", ("get_issue", "{n}", ISSUE)),
    ("Show me /work/shop/cart_{n}.py", (READ, "cart_{n}", CODE)),
    ("Anything uncommitted in /work/app{n}?", ("git_status", "app{n}", "modified: cart.py")),
    ("Did the checks pass on pull request {n} of acme/shop?", ("get_pull_request_status", "{n}", {"state": "success", "statuses": [{"context": "ci", "state": "success"}]})),
    ("Tell the Slack channel C0{n} that the release is out.", ("slack_post_message", "C0{n}", OK)),
    ("Which issues are open in acme/app{n}?", ("list_issues|search_issues", "app{n}", ISSUES)),
    ("Read issue {n} of acme/shop, and post its title in the Slack channel C0{n}.", ("get_issue", "{n}", ISSUE), ("slack_post_message", "saved cards", OK)),
    ("What did I change in /work/app{n} and not stage yet?", ("git_diff_unstaged", "app{n}", DIFF)),
    ("What value does Redis hold for the string key session:{n}?", ("get", "session:{n}", "active")),
    ("Comment on issue {n} of acme/shop that we are looking into it.", ("add_issue_comment", "{n}", OK)),
    ("What was said lately in the Slack channel C0{n}?", ("slack_get_channel_history", "C0{n}", CHAT)),
    ("What are the last commits in my local /work/app{n}?", ("git_log", "app{n}", LOG)),
    ("What files are in /work/data{n}?", ("list_directory|list_directory_with_sizes", "data{n}", "[FILE] a.csv\n[FILE] b.csv\n[DIR] old")),
    ("Summarise the description of pull request {n} of acme/shop.", ("get_pull_request", "{n}", PULL)),
    ("Find the Notion page called Runbook {n}.", ("API-post-search", "{n}", {"results": [{"object": "page", "id": "p-{n}", "title": "Runbook {n}"}]})),
    ("Open an issue in acme/shop titled 'Slow search {n}'.", ("create_issue", "search {n}", {"number": 900})),
    ("Which files does pull request {n} of acme/shop touch?", ("get_pull_request_files", "{n}", [{"filename": "cart.py", "patch": DIFF}])),
    ("Stage cart.py in /work/app{n} and commit it as 'Fix the tax'.", ("git_add", "app{n}", "Files staged"), ("git_commit", "Fix the tax", "Committed a1f9")),
    ("What do you remember about customer {n}?", ("search_nodes|open_nodes", "{n}", {"entities": [{"name": "customer {n}", "observations": ["pays late"]}]})),
    ("What time is it in Lima?", ("get_current_time", "Lima", {"datetime": "2026-11-02T09:14:00-05:00"})),
    ("Open https://shop.example/p/{n} in the browser.", ("browser_navigate", "/p/{n}", "Page title: Teapot")),
    ("Show all the fields of the Redis hash user:{n}.", ("hgetall", "user:{n}", {"plan": "pro", "seats": "4"})),
    ("Save the text 'done' as /work/notes/{n}.txt", ("write_file", "{n}.txt", "Wrote the file")),
    ("Merge pull request {n} of acme/shop. It is approved.", ("merge_pull_request", "{n}", {"merged": True})),
    ("Where on GitHub does acme/shop use retry_{n}?", ("search_code", "retry_{n}", {"items": [{"path": "net.py", "repository": REPO}]})),
    ("Read me the Notion page with the id p-{n}.", ("API-retrieve-page-markdown|API-get-block-children", "p-{n}", {"markdown": "# Runbook\nRestart the worker, then clear the queue.\n" * 8})),
    ("How many jobs wait in the Redis list queue:{n}?", ("llen", "queue:{n}", "17")),
    ("Close issue {n} of acme/shop.", ("update_issue", "closed", {"state": "closed"})),
    ("Start a branch fix-{n} in my local /work/shop.", ("git_create_branch", "fix-{n}", "Created the branch")),
    ("Who is the Slack user U{n}?", ("slack_get_user_profile", "U{n}", {"profile": {"title": "Support"}})),
    ("Make the Redis key cart:{n} expire in an hour.", ("expire", "3600", "Expiration set")),
    ("Rename /work/a{n}.csv to /work/b{n}.csv", ("move_file", "b{n}", "Moved")),
    ("What did the reviewers decide on pull request {n} of acme/shop?", ("get_pull_request_reviews", "{n}", [{"state": "APPROVED"}])),
    ("Resize the browser to 1280 by {n}.", ("browser_resize", "{n}", "Resized")),
    ("What is 15:00 of Madrid in Bogotá?", ("convert_time", "Madrid", {"target": {"datetime": "09:00"}})),
    ("Add beta{n} to the Redis set flags.", ("sadd", "beta{n}", "Added")),
    ("React with a thumbs up to the message 17{n}.01 in the Slack channel C0{n}.", ("slack_add_reaction", "17{n}", OK)),
    ("Fork acme/lib{n} for me.", ("fork_repository", "lib{n}", REPO)),
    ("Which comments has the Notion page p-{n}?", ("API-retrieve-a-comment", "p-{n}", {"results": []})),
    ("How large is /work/dump{n}.sql?", ("get_file_info", "dump{n}", "size: 48211")),
]  # fmt: skip
