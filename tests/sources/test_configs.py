import pytest

from toolhone import InputError


def servers(**entries):
    return {"mcpServers": entries}


def test_claude_code(write, started, monkeypatch, folder):
    monkeypatch.setenv("API_TOKEN", "t-12345")
    config = servers(
        local={"command": "run", "args": ["${PORT:-80}", "$HOME", 3], "env": {"ON": True}},
        remote={
            "type": "sse",
            "url": "https://example.invalid/sse",
            "headers": {"Authorization": "Bearer ${API_TOKEN}"},
            "timeout": 90_000,
            "oauth": {"clientId": "me", "callbackPort": 8123},
        },
        off={"command": "run", "disabled": True},
    )
    local, remote = started(write("project/.mcp.json", config)).values()
    assert (local.args, local.env["ON"]) == (("80", "$HOME", "3"), "true")
    assert local.cwd == str(folder / "project")
    assert (remote.transport, remote.call_timeout) == ("sse", 90)
    assert remote.headers == {"Authorization": "Bearer t-12345"}
    assert remote.oauth == {"client_id": "me", "callback_port": "8123"}


def test_cursor(write, started, monkeypatch, folder):
    monkeypatch.setenv("WHO", "ana")
    monkeypatch.setenv("HOME", "/home/ana")
    config = servers(
        a={"command": "run", "args": ["${env:WHO}", "${userHome}${/}x", "${workspaceFolder}"]},
        b={"command": "npx -y 'some server'"},
    )
    a, b = started(write("app/.cursor/mcp.json", config)).values()
    assert a.args == ("ana", "/home/ana/x", str(folder / "app"))
    assert (b.command, b.args) == ("npx", ("-y", "some server"))


def test_vs_code(write, started, monkeypatch):
    write("app/.env", "# keys\nexport A='x y'\nB=2 # two\nKEY=old\n")
    path = write(
        "app/.vscode/mcp.json",
        """
        { // the team's servers
          "inputs": [{"id": "api-key", "password": true}, {"id": "zone", "default": "eu"},],
          "servers": {"a": {
            "type": "stdio", "command": "run", "args": ["https://x.invalid/*", "${input:zone}"],
            /* from a prompt */ "env": {"KEY": "${input:api-key}"},
            "envFile": "${workspaceFolder}/.env",
          }},
        }
        """,
    )
    with pytest.raises(InputError, match="source 'a': the variable TOOLHONE_INPUT_API_KEY is not"):
        started(path)
    monkeypatch.setenv("TOOLHONE_INPUT_API_KEY", "k")
    config = started(path)["a"]
    assert config.args == ("https://x.invalid/*", "eu")
    assert config.env.items() >= {"A": "x y", "B": "2", "KEY": "k"}.items()


def test_codex(write, started, monkeypatch):
    monkeypatch.setenv("SET", "yes")
    path = write(
        "config.toml",
        """
        model = "m"
        [mcp_servers.docs]
        command = "sh"
        args = ["-c", "echo ${f}"]
        env_vars = ["SET", {name = "NOT_SET", source = "local"}]
        required = true
        startup_timeout_sec = 20
        tool_timeout_sec = 1.5
        enabled_tools = ["ping", "b"]
        disabled_tools = ["b"]
        [mcp_servers.web]
        url = "https://example.invalid/mcp"
        bearer_token_env_var = "SET"
        http_headers = {X-Region = "eu"}
        env_http_headers = {X-A = "SET", X-B = "NOT_SET"}
        [mcp_servers.off]
        command = "x"
        enabled = false
        """,
    )
    docs, web = started(path).values()
    assert docs.args == ("-c", "echo ${f}")
    assert docs.env["SET"] == "yes" and "NOT_SET" not in docs.env
    assert (docs.required, docs.startup_timeout, docs.call_timeout) == (True, 20, 1.5)
    assert (docs.enabled_tools, docs.disabled_tools) == (("ping", "b"), ("b",))
    assert web.headers == {"X-Region": "eu", "X-A": "yes", "Authorization": "Bearer yes"}


def test_claude_json_gives_the_users_servers_and_the_current_projects(
    write, started, monkeypatch, folder
):
    (folder / "one/src").mkdir(parents=True)
    projects = {
        str(folder / "one"): servers(db={"command": "one"}) | {"disabledMcpServers": ["muted"]},
        str(folder / "two"): servers(web={"command": "two"}),
    }
    own = servers(db={"command": "user"}, muted={"command": "x"})
    path = write(".claude.json", own | {"projects": projects})
    assert list(started(f"{path}:{folder / 'two'}")) == ["db", "muted", "web"]
    monkeypatch.chdir(folder / "one/src")
    assert {name: each.command for name, each in started(path).items()} == {"db": "one"}
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match=r"no servers for the project .* Name one as"):
        started(write(".claude.json", {"projects": projects}))


def test_one_server_of_a_config(write, started):
    write("mcp.json", servers(a={"command": "a"}, b={"command": "b"}))
    assert list(started("mcp.json:b")) == ["b"]


def test_a_launchers_own_variable_is_left_to_it(write, started):
    entry = {"command": "npx", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "Bearer x"}}
    assert started(write("c.json", servers(a=entry)))["a"].args == ("Authorization:${AUTH}",)


def test_a_script_that_is_only_in_the_current_folder_starts_there(write, started, folder):
    write("server.py", "")
    path = write("conf/mcp.json", servers(a={"command": "python", "args": ["server.py"]}))
    assert started(path)["a"].cwd == str(folder)
    write("conf/server.py", "")
    assert started(path)["a"].cwd == str(folder / "conf")


def test_the_same_server_twice_is_one_and_namesakes_are_told_apart(write, started):
    write("home.json", servers(git={"command": "git"}, db={"command": "a"}))
    write("work.json", servers(git={"command": "git"}, db={"command": "b"}))
    assert list(started("home.json", "work.json")) == ["git", "home_db", "work_db"]


def test_a_url_is_named_by_its_domain(started):
    urls = ["https://u:p@mcp.linear.invalid/k/sse?key=1", "http://127.0.0.1:9/mcp"]
    assert {name: each.url for name, each in started(*urls).items()} == dict(
        zip(["linear", "server"], urls, strict=True)
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('{"command": "a",\n"args": "-y x"}', "mcp.json:3: 'args' must be a list"),
        ('{"args": []}', "mcp.json:2: a server needs a 'command' or a 'url'"),
        ('{"command": "a", "url": "http://x.invalid"}', "not both"),
        ('{"type": "ws", "url": "ws://x.invalid"}', "unknown type 'ws'"),
        ('{"type": "http", "command": "a"}', "needs a 'url'"),
        ('{"url": "http://x.invalid", "bearer_token": "abc"}', "bearer_token_env_var"),
        ('{"command": "${command:pick}"}', "only an editor"),
        ('{"command": "${A_1}", "args": ["${B_2}"]}', "variables A_1, B_2 are not set"),
        ('"npx"', "not a server"),
    ],
)
def test_a_bad_server_is_named_and_can_be_skipped(write, started, entry, message):
    write("mcp.json", '{"mcpServers": {"good": {"command": "a"},\n"bad": ' + entry + "}}")
    with pytest.raises(InputError, match=f"(?s)source 'bad': .*{message}.*--skip-source bad"):
        started("mcp.json")
    assert list(started("mcp.json", skip=["bad"])) == ["good"]


def test_a_misspelt_key_is_pointed_out(write, started, caplog):
    started(write("mcp.json", servers(a={"command": "a", "agrs": ["x"], "autoApprove": []})))
    assert [record.getMessage().split(": ", 1)[1] for record in caplog.records] == [
        "'agrs' is ignored. Did you mean 'args'?"
    ]


def test_opencode_and_continue(write, started, monkeypatch):
    monkeypatch.setenv("WHO", "ana")
    write("key.txt", "k-1\n")
    local = {
        "type": "local",
        "command": ["run", "{env:WHO}"],
        "environment": {"K": "{file:key.txt}"},
    }
    web = {"type": "remote", "url": "https://x.invalid/mcp", "timeout": {"execution": 5000}}
    listed = {"a": local, "web": web, "off": local | {"enabled": False}}
    for section in (listed, {"servers": listed}):
        a, remote = started(write("opencode.json", {"mcp": section})).values()
        assert (a.command, a.args, a.env["K"], remote.call_timeout) == ("run", ("ana",), "k-1", 5)
    text = "name: mine\nmcpServers:\n- {name: a, command: run, args: ['${{ secrets.WHO }}']}"
    assert started(write(".continue/config.yaml", text))["a"].args == ("ana",)


@pytest.mark.parametrize(
    ("file", "given", "meant"),
    [
        (".gemini/settings.json", "$WHO/x", "ana/x"),
        (".gemini/settings.json", "echo $WHO $own", "echo ana $own"),
        (".mcp.json", "${WHO:-${NOBODY}/x}", "ana"),
        (".mcp.json", "${NOBODY:-${NOT_SET:-${WHO}}/x}y", "ana/xy"),
        (".mcp.json", "~/x", "/home/ana/x"),
        (".mcp.json", "--dir=~/x", "--dir=/home/ana/x"),
        (".mcp.json", "a~/x", "a~/x"),
    ],
)
def test_a_value_is_expanded_as_a_shell_would(write, started, monkeypatch, file, given, meant):
    monkeypatch.setenv("WHO", "ana")
    monkeypatch.setenv("HOME", "/home/ana")
    assert started(write(file, servers(a={"command": "a", "args": [given]})))["a"].args == (meant,)


def test_an_env_file_is_read_as_dotenv_does(write, started):
    write(".env", 'A="x\\"y"\nB="1\\n2"\nC=${A}z\nD=\'${A}\'\n')
    env = started(write("mcp.json", servers(a={"command": "a", "envFile": ".env"})))["a"].env
    assert [env[name] for name in "ABCD"] == ['x"y', "1\n2", 'x"yz', "${A}"]


@pytest.mark.parametrize("passed", ["", "${CRM_TOKEN}", "<the value of CRM_TOKEN>"])
def test_a_token_that_the_client_did_not_have_is_missing(write, started, monkeypatch, passed):
    monkeypatch.setenv("CRM_TOKEN", passed)
    with pytest.raises(InputError, match="CRM_TOKEN is not set"):
        started(write("mcp.json", servers(a={"command": "a", "env": {"T": "${CRM_TOKEN}"}})))


def test_the_shells_variables_are_named_and_can_be_passed_on(write, started, monkeypatch, caplog):
    for name in ("AWS_PROFILE", "CRM_ZONE", "OTHER_ZONE"):
        monkeypatch.setenv(name, "x")
    assert (
        "AWS_PROFILE" not in started(write(".mcp.json", servers(crm={"command": "a"})))["crm"].env
    )
    assert "shell: AWS_PROFILE, CRM_ZONE. " in caplog.text and "pass_env" in caplog.text
    env = started(write("p.yaml", "sources: [{command: a, pass_env: [AWS_*, NOT_SET]}]"))["a"].env
    assert env["AWS_PROFILE"] == "x" and not env.keys() & {"NOT_SET", "CRM_ZONE"}
