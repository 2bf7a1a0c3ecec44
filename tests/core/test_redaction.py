"""Fake secrets are built from parts here, so that no scanner takes this file for a leak."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentctl.core.redaction import HYPERSCAN_AFTER, find_secrets, redact, redact_json
from tests.support.sandbox import SAMPLE
from tests.support.secret_shapes import missed, shapes


def noise(length, alphabet="abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ0123456789"):
    return "".join(random.Random(length).choices(alphabet, k=length))


AWS_ID = "AK" + "IA" + noise(16, "ABCDEFGHJK234567")
GITHUB = "gh" + "p_" + noise(36)
TOKENS = [
    ("anthropic_key", "sk-" + "ant-api03-" + noise(93) + "-AA"),
    ("openai_key", "sk-" + "proj-" + noise(60) + "_" + noise(40)),
    ("openai_key", "sk-" + noise(48)),
    ("openrouter_key", "sk-" + "or-v1-" + noise(64, "0123456789abcdef")),
    ("aws_key_id", AWS_ID),
    ("google_key", "AI" + "za" + noise(35)),
    ("google_token", "ya" + "29." + noise(90)),
    ("stripe_key", "sk_" + "live_" + noise(24)),
    ("huggingface_token", "hf" + "_" + noise(34)),
    ("groq_key", "gs" + "k_" + noise(52)),
    ("xai_key", "xa" + "i-" + noise(80)),
    ("sendgrid_key", "S" + "G." + noise(22) + "." + noise(43)),
    ("github_token", GITHUB),
    ("github_token", "github" + "_pat_" + noise(22) + "_" + noise(59)),
    ("gitlab_token", "gl" + "pat-" + noise(20)),
    ("slack_token", "xo" + "xb-1234567890-1234567890-" + noise(24)),
    ("npm_token", "np" + "m_" + noise(36)),
    ("pypi_token", "py" + "pi-AgEIcHlwaS5vcmc" + noise(60)),
    ("jwt", "ey" + "J" + noise(20) + ".ey" + "J" + noise(40) + "." + noise(43)),
]
# The secret is what stands between « and ».
IN_CONTEXT = [
    ("password", "password=«hunter2»"),
    ("password", "password=«correcthorse»"),
    ("password", "DB_PASSWORD=«correcthorse»\nDB_HOST=db"),
    ("password", "export PGPASSWORD='«correct horse battery»' && psql"),
    ("password", "docker run -e POSTGRES_PASSWORD=«mysecretpassword» postgres"),
    ("password", "DB_PASS=«p@ss&w0rd;x!»\r\n"),
    ("password", "DB_PASSWORD=«correct.horse.battery»"),
    ("password", "db:\n  password: «correcthorse»\n  port: 5432"),
    ("password", "     7→  password: «correcthorse» # rotate"),
    ("password", "[client]\npassword = «correcthorse»\n"),
    ("password", "spring.datasource.password=«hunter2»"),
    ("password", '{"password": "«a \\"b\\" c»", "user": "ada"}'),
    ("password", '{\\"password\\": \\"«correct horse»\\", \\"user\\": \\"ada\\"}'),
    ("password", "USER=ada\\nPASSWORD=«hunter2»\\nPORT=1"),
    ("password", 'password: str = "«hunter2»"'),
    ("password", "config['dbPassword'] = '«hunter2»'"),
    ("password", "connect(user='ada', password='«pässwörd»')"),
    ("password", 'password = "«hunter2»'),
    ("password", "İİ PASSWORD=«hunter2»"),
    ("password", "<password>«hunter2»</password>"),
    ("password", "Server=db;Uid=ada;Pwd=«hunter2»;Database=x"),
    ("password", "tool --password «correcthorse» --verbose"),
    ("password", "tool --db-password='«a b c»'"),
    ("password", "curl -s \\\n  -u ada:«hunter2» https://example.com"),
    ("password", "mysql -u root -p«hunter2» billing"),
    ("password", "sshpass -p '«hunter2»' ssh db"),
    ("url_password", "postgres://ada:«hunter2»@db:5432/billing"),
    ("password", "password=«super_secret_1»"),
    ("password", 'password="«my secret password»"'),
    ("password", "password=«P@ssw0rd(1)»"),
    ("password", "CREATE USER ada WITH PASSWORD '«hunter2»';"),
    ("url_password", "https://ada:«ab/cd+ef»@example.com/x"),
    ("url_password", "redis://:«p@ss:word»@cache"),
    ("secret", 'client_secret = "«correct horse»"'),
    ("secret", "SECRET_KEY = '«django-insecure-a(b)c$1»'"),
    ("aws_secret", f"aws_secret_access_key = «{noise(20)}/{noise(19)}»"),
    ("aws_secret", f"AWS_SECRET_ACCESS_KEY=«/{noise(39)}»"),
    ("api_key", "X-Api-Key: «3f2c9a1e-7b4d-4e8a-9c1f-2d6b8e0a4c7f»"),
    ("api_key", f"https://example.com/v1?key=«{noise(32)}»&q=1"),
    ("token", "https://example.com/?access_token=«abc123»&page=2"),
    ("token", f"//registry.example.com/:_authToken=«{noise(30)}»"),
    ("token", f"DEPLOY_TOKEN=«{noise(40, '0123456789abcdef')}»"),
    ("token", "DEPLOY_TOKEN=«correcthorse»"),
    ("authorization", f"-H 'Authorization: Bearer «{noise(30)}»'"),
    ("authorization", '{"authorization": "Basic «YWRhOmh1bnRlcjI=»"}'),
    ("password", "DB_PASSWORD_PROD=«correcthorse»"),
    ("password", "DB_PW=«hunter2»"),
    ("password", "password=«my_secret_phrase»"),
    ("password", 'password: "«mySecretPassword»"'),
    ("password", "- name: DB_PASSWORD\n  value: «hunter2»\n- name: HOST\n  value: db1"),
    ("password", '[{"value": "«hunter2»", "name": "PASSWORD"}, {"value": "db1", "name": "HOST"}]'),
    ("password", '["redis-cli", "-a", "«hunter2»", "ping"]'),
    ("password", "sshpass -p «hunter2» ssh -p port22 db"),
    ("password", "mysql -uroot -p'«a b c»' billing"),
    ("password", "cd x; curl -s localhost; curl -u ada:«hunter2» localhost"),
    ("password", '\x1b[34;1m"password"\x1b[0m: \x1b[0;32m"«hunter2»"\x1b[0m'),
    ("url_password", "app:«hunter2»@tcp(db:3306)/x"),
    ("api_key", f"AZURE_OPENAI_KEY=«{noise(32, '0123456789abcdef')}»"),
    ("authorization", f"Authorization: SSWS «{noise(30)}»\nHost: x"),
    ("cookie", f"Cookie: «sid={noise(20)}; theme=dark»\nHost: x"),
    ("azure_key", f"AccountName=a;Account{'Key'}=«{noise(86)}==»;EndpointSuffix=x"),
    ("azure_sas", f"https://example.com/c?sv=2022&sig=«{noise(43)}%3D»&sp=r"),
    ("slack_webhook", "https://hooks." + f"slack.com/services/«T0123/B0123/{noise(24)}»"),
]
HARMLESS = [
    "max_tokens=4096",
    "--- PASS: TestFoo2 (0.00s)",
    "    --- PASS: TestToken/case_01 (0.00s)",
    "PASS: test_sha256.sh",
    "PASS src/auth/token.test.ts (5.2 s)",
    "tests/test_auth.py::test_password[utf8-1] PASSED",
    "test auth::tests::reset_password ... ok",
    "# pass 12",
    "pass=120 fail=0",
    "ok  \texample.com/app/secret\t0.012s",
    "test_password: PASSED",
    "test_api_key: ok",
    'resetPassword: "/auth/reset-password"',
    'forgotPassword: "auth/forgot-password"',
    "changePassword: '/users/:id/password',",
    'RESET_PASSWORD = "reset-password"',
    'token: "https://example.com/oauth2/v4/token"',
    '"@types/secret": "1.2.3"',
    '"js-tokens": "^4.0.0", "jsonwebtoken": "~9.0.2", "generate-password": ">=1.7 <2"',
    '"next-auth": "5.0.0-beta.25", "secret": "workspace:*", "check-password": "latest"',
    "azure-keyvault-secrets==4.7.0",
    "django-rest-auth-token@1.2.3",
    "PASSWORD_MIN_LENGTH=12",
    "PASSWORD_FILE=/run/secrets/db1",
    "PASSWORD_HASHER=argon2id",
    "TOKEN_TTL=3600s",
    "SECRET_NAME=prod-db-2024",
    "SECRET_KEY_ID=3f2c9a1e-7b4d-4e8a-9c1f-2d6b8e0a4c7f",
    "cache_key=3f2c9a1e7b4d4e8a9c1f2d6b8e0a4c7f",
    "src/auth/password.py:120:def check(x):",
    "src/secret:12:import os",
    "password_changed_at: 2025-01-02T03:04:05Z",
    "Authorization: required for all endpoints",
    '{"name": "password", "type": "string"}, {"name": "host", "value": "db1"}',
    '<input name="password" value={password} />',
    "class HTTPPasswordMgrWithDefaultRealm(HTTPPasswordMgr):",
    "docker run --name mongo -p 27017:27017 mongo",
    "docker run --name mysql -p3306:3306 mysql",
    "mkdir mongo && mkdir -p build2/output",
    "cd mongo; mkdir -p output",
    "the login page uses mkdir -p output",
    "curl -b cookies.txt https://example.com",
    "ssh-keygen -t ed25519 -N '' -f id",
    "GPIO_PIN=17",
    '{"input_tokens": 123456, "token_count": 99}',
    "token = get_token()",
    "password: str",
    "def login(user: str, password: str | None = None) -> None:",
    "    password: SecretStr\n",
    'api_key=os.environ["X"]',
    "apiKey: process.env.API_KEY,",
    "password=$VAR",
    "password=db_password",
    "http://localhost:PORT/@vite/client",
    'PASSWORD="${DB_PASSWORD:-}"',
    "TOKEN=$(cat token.txt)",
    "token: ${{ secrets.X }}",
    "api_key=<your-key>",
    "API_KEY=your_api_key_here",
    "ANTHROPIC_API_KEY=sk-ant-...",
    "PWD=/home/x OLDPWD=/home/x1y2z3",
    "tokenizer=bert-base-uncased",
    'pad_token="[PAD]"',
    "connect(password=password, token=token)",
    "self.password = password",
    "if password == other:",
    'name = input("Password: ") + read("x")',
    '"password": "Enter your password"',
    "Reset the password: then log in again.",
    "Use the --password option, or --password-stdin.",
    "  --password PASSWORD  the password",
    "commit 3f2c9a1e7b4d4e8a9c1f2d6b8e0a4c7f12345678",
    "key: 3f2c9a1e-7b4d-4e8a-9c1f-2d6b8e0a4c7f",
    "task-runner-with-a-very-long-name-2024",
    "https://example.com:8080/a@b ssh://git@example.com:22/x",
    "postgres://ada:${PASSWORD}@db",
    "Authorization: Bearer $TOKEN",
    "Bearer authentication and Basic authentication",
    "/etc/passwd: No such file or directory",
    "docker run -u 1000:1000 image; mysql -p billing",
    "BEGIN = '-----BEGIN " + "PRIVATE KEY-----'\nEND = '-----END " + "PRIVATE KEY-----'",
]
BODY = [noise(64 + number)[:64] for number in range(5)] + [noise(22) + "=="]


def armoured(label="RSA PRIVATE KEY", headers=()):
    return [f"-----BEGIN {label}-----", *headers, *BODY, f"-----END {label}-----"]


def unmarked(text):
    return text.replace("«", "").replace("»", "")


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
@pytest.mark.parametrize(
    "around",
    ["{}", "use {}.", "a\\n{}\\n", "API_KEY={}", "x%3D{}", "\x1b[31m{}\x1b[0m", "鍵{}です"],
)
def test_a_token_is_replaced_by_its_kind(kind, token, around):
    assert redact(around.format(token)) == around.format(f"[redacted:{kind}]")


@pytest.mark.parametrize(("kind", "marked"), IN_CONTEXT, ids=range(len(IN_CONTEXT)))
def test_only_the_value_is_replaced_and_only_once(kind, marked):
    expected = f"{marked.split('«')[0]}[redacted:{kind}]{marked.split('»')[1]}"
    assert redact(unmarked(marked)) == expected
    assert find_secrets(expected) == []


@pytest.mark.parametrize("text", HARMLESS)
def test_code_placeholders_and_prose_are_left_alone(text):
    assert redact(text) == text


def test_nineteen_shapes_in_twenty_are_hidden():
    assert len(set(shapes())) >= 300
    assert len(leaked := missed()) <= len(shapes()) // 20, leaked


def test_a_secret_in_a_files_name_is_hidden_and_confirms_no_guess(box):
    box.write(box.workspace / f"{GITHUB}.txt", "pear")
    box.write(box.workspace / f"wide-{GITHUB}.txt", "pear".encode("utf-16"))
    found = box.ask("ws.search", query="pear")
    assert GITHUB not in repr(found)
    assert "wide-[redacted:github_token].txt" in repr(found)
    assert "[redacted:github_token].txt" in [row["path"] for row in box.items("ws.changes")]
    assert box.items("ws.search", query="pear", glob=f"{GITHUB[:8]}*") == []
    assert box.items("ws.search", query="pear", redact=False)[0]["path"] == f"{GITHUB}.txt"


def test_an_aws_secret_is_known_by_the_id_before_it():
    assert redact(f"{AWS_ID},{noise(40)}") == "[redacted:aws_key_id],[redacted:aws_secret]"


@pytest.mark.parametrize(
    "lines",
    [
        armoured("OPENSSH PRIVATE KEY"),
        armoured(headers=["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC," + "0A" * 16, ""]),
        armoured("PGP PRIVATE KEY BLOCK", ["Version: GnuPG v2", ""]),
        armoured()[:3],
        [*armoured()[:3], BODY[2][:15]],
        [armoured()[0], BODY[0][:20]],
        armoured()[3:],
        [BODY[1][-15:], *armoured()[3:]],
    ],
    ids=["whole", "encrypted", "pgp", "head", "cut", "cut-early", "tail", "cut-tail"],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\\\\n", "\n    12→", "\n    12\t", " "])
def test_a_private_key_goes_however_it_is_shown(lines, newline):
    assert redact(newline.join(lines)) == "[redacted:private_key]"


def test_the_text_around_a_cut_private_key_stays():
    for lines in (armoured(), armoured()[:3], armoured()[3:]):
        text = "\n".join(["here it is:", *lines, "and that was all"])
        assert redact(text) == "here it is:\n[redacted:private_key]\nand that was all"


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("password", "hunter2", "[redacted:password]"),
        ("clientSecret", "correct horse", "[redacted:secret]"),
        ("Authorization", "Bearer abc123", "Bearer [redacted:authorization]"),
        ("Cookie", "sid=abc123", "[redacted:cookie]"),
        ("token", GITHUB, "[redacted:github_token]"),
        ("password", "$PASSWORD", "$PASSWORD"),
        ("password", "", ""),
        ("command", "hunter2", "hunter2"),
    ],
)
def test_a_string_is_judged_by_its_key(key, text, expected):
    assert redact(text, key) == expected
    assert redact(expected, key) == expected


def test_json_is_copied_with_each_value_under_its_nearest_key():
    value = {"password": ["hunter2", 123456, True, {"hint": "a pet"}], GITHUB: None, "n": 123456}
    before = json.dumps(value)
    assert redact_json(value) == {
        "password": ["[redacted:password]", "[redacted:password]", True, {"hint": "a pet"}],
        "[redacted:github_token]": None,
        "n": 123456,
    }
    assert json.dumps(value) == before


def test_json_may_nest_deeper_than_python_recurses():
    value = {"password": "hunter2"}
    for _ in range(20_000):
        value = [value]
    copy = redact_json(value)
    for _ in range(20_000):
        (copy,) = copy
    assert copy == {"password": "[redacted:password]"}


def mixtures(count, seed=1):
    chance = random.Random(seed)
    pieces = [token for _, token in TOKENS] + [unmarked(text) for _, text in IN_CONTEXT]
    pieces += [*HARMLESS, *armoured(), "password=", "token: ", "https://", "@host", "\ud83d"]
    joints = [" ", "\n", "\\n", '"', "'", ", ", "=", ":", "&", ""]
    return [
        "".join(chance.choice(pieces) + chance.choice(joints) for _ in range(chance.randint(1, 4)))
        for _ in range(count)
    ]


def test_redacting_twice_changes_nothing_and_secrets_never_overlap():
    for text in mixtures(3000):
        edges = [edge for secret in find_secrets(text) for edge in secret[:2]]
        assert edges == sorted(set(edges))
        assert redact(redact(text)) == redact(text)


def test_busy_threads_find_what_a_fresh_thread_finds():
    texts = mixtures(400)

    def after(warm_up):
        redact(" " * warm_up)
        return [redact(text) for text in texts]

    with ThreadPoolExecutor(1) as fresh, ThreadPoolExecutor(3) as busy:
        expected = fresh.submit(after, 0).result()
        assert list(busy.map(after, [HYPERSCAN_AFTER] * 3)) == [expected] * 3


def test_harmless_text_compiles_no_rule_and_loads_no_scanner():
    program = (
        "import sys; from agentctl.core import redaction, redaction_values as values;"
        "redaction.redact('an ordinary line', 'text');"
        "print(values.compiled.cache_info().currsize, 'hyperscan' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0 False\n"


def test_the_sample_home_has_nothing_to_hide():
    paths = list(SAMPLE.rglob("*.jsonl"))
    records = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    assert records
    assert redact_json(records) == records
