"""The names of well-known services, which a request may ask for and a catalog may lack."""

import re

from toolhone.text.words import without_quotations

_SERVICES = """
    airtable algolia asana auth0 aws azure bamboohr basecamp bigquery bitbucket bluesky calendly
    canva circleci clickhouse clickup cloudflare confluence contentful databricks datadog discord
    docker docusign dropbox dynamodb elasticsearch evernote facebook figma firebase freshdesk
    gitea github gitlab gmail grafana heroku hubspot instagram jenkins jira kafka kubernetes
    linkedin mailchimp mattermost mercadolibre mercadopago miro mixpanel mongodb mysql netlify
    netsuite odoo okta onedrive onenote opsgenie pagerduty paypal pipedrive postgres postgresql
    quickbooks reddit redis redmine salesforce sendgrid servicenow sharepoint shopify smartsheet
    splunk spotify supabase terraform tiktok todoist trello twilio twitter vercel webflow
    whatsapp woocommerce wordpress xero youtrack youtube zapier zendesk zoho
    slack telegram
"""
_KNOWN = frozenset(_SERVICES.split())
_KNOWN_BY_A_CAPITAL = frozenset("Intercom Linear Notion Outlook Sentry Snowflake Stripe".split())
_WORD = re.compile(r"[^\W_]+")
# An address, or what something is about or called, is only an argument.
_ARGUMENT = re.compile(
    r"""\S*\w[./@_]\w\S*
    |\b(?:about|named|called|titled|saying|says|that|mention\w*|contain\w*|regarding
        |sobre|acerca|llamad[oa]s?|titulad[oa]s?|que|diciendo)\b[^.;\n]*""",
    re.IGNORECASE | re.VERBOSE,
)


def services_in(request: str) -> list[str]:
    """The services that it asks to use, as it writes them."""
    words = _WORD.findall(_ARGUMENT.sub(" ", without_quotations(request)))
    known = (word for word in words if word.lower() in _KNOWN or word in _KNOWN_BY_A_CAPITAL)
    return list(dict.fromkeys(known))
