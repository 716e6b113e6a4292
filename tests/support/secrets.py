"""A secret, the names that it may have, and the forms in which text holds both."""

SECRET = "Zq7hunter2Xw"

SECRET_NAMES = """
    PGPASSWORD DB_PASS DBPASS dbPass MYSQL_PWD dbPwd AUTHTOKEN authtoken accessToken refresh_token clientSecret
    CLIENTSECRET apiKey APIKey apikey X-Api-Key OPENAI_API_KEY AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE privateKey
    dsn passwd Password2 passphrase db.password credentials GH_PAT NPM_AUTH _authToken Authorization Set-Cookie
    SENTRY_DSN JWT DB_PW DB_PSWD dbPsw PASSWRD DB_PASSWORD_ADMIN_USER stripe_key secret_value token_prod
    connectionString SLACK_WEBHOOK_URL API_KEY_PROD VAULT_SECRET_ID STRIPEKEY api_keys token pwd key auth KEY sig
""".split()  # noqa: SIM905

FORMS = [
    "{name}={value}",
    "A=1\n{name}={value}\nB=2",
    "     3\t{name}={value}",
    'export {name}="{value}"',
    "{name}='{value}' npm test",
    "{name} = {value}",
    "{name}: {value}",
    '  {name}: "{value}"  # ours',
    '{{"{name}": "{value}", "next": 1}}',
    '{{"{name}":"{value}"}}',
    "{{'{name}': '{value}'}}",
    '"{{\\"{name}\\": \\"{value}\\"}}"',
    '"A=1\\n{name}={value}\\nB=2"',
    "https://example.test/a?x=1&{name}={value}&y=2",
    "Server=db;{name}={value};Database=shop",
    "tool --{name} {value} --verbose",
    "tool --{name}={value}",
    '["tool", "--{name}", "{value}"]',
    'os.environ["{name}"] = "{value}"',
    'curl -H "{name}: {value}" host',
    'it said "{name}={value}"',
    "İİ {name}={value}",
]
