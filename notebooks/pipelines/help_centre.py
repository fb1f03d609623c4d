"""The help articles and prompts of the support desk of Snapvault, a made-up service for photo backups."""

ARTICLES = {
    "billing": {
        "B1": "Refunds: a payment is refunded in full within 14 days, under Billing > Refund.",
        "B2": "Double charge: the second one is a bank's hold, and vanishes within 5 working days.",
        "B3": "Invoices: download them, or add a VAT number, under Billing > Invoices.",
        "B4": "Cancelling: turn off renewal under Billing > Plan. The plan runs to the end of its period.",
    },
    "technical": {
        "T1": "Uploads that stall: turn off battery saver, and keep the app open on Wi-Fi.",
        "T2": "Missing photos: deleted ones stay in Library > Bin for 30 days, and can be restored.",
        "T3": "Duplicates: remove them with Library > Tidy up.",
        "T4": "Blurry photos: choose Original under Settings > Quality.",
    },
    "account": {
        "A1": "Passwords: choose Forgot password on the sign-in page. The link lasts an hour.",
        "A2": "A new email address: change it under Account > Email.",
        "A3": "Family: invite up to five people under Account > Family.",
        "A4": "Closing an account: Account > Close erases it, with all its photos, for good.",
    },
}

ROUTE = """You sort the tickets of Snapvault, a photo backup service. Reply with one word:
billing: payments, refunds, invoices, cancelling a plan
technical: uploads, missing or duplicate photos, picture quality
account: passwords, email address, family members, closing an account
legal: lawyers, courts, police or regulators"""

DRAFT = """You answer customers of Snapvault, a photo backup service, from these help articles:
{articles}
Reply in one or two sentences. End with the code of the one article that you used, in square brackets."""

CRITIQUE = """You review the replies of a support desk. Does the reply solve the problem that the customer \
describes? Start with PASS or FAIL, and give your reason in one short sentence."""


def draft_prompt(team: str) -> str:
    return DRAFT.format(articles="\n".join(f"[{code}] {text}" for code, text in ARTICLES[team].items()))


def with_feedback(ticket: str, feedback: str) -> str:
    return f"{ticket}\n\nA reviewer rejected your last reply: {feedback}" if feedback else ticket
