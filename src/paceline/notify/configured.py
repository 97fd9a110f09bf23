"""Creates the channels that a config turns on."""

import functools
from collections.abc import Iterator

from paceline.config.notify import Notify
from paceline.notify.channel import Channel
from paceline.notify.forge_channels import PostChannel, StatusChannel
from paceline.notify.github import GitHub
from paceline.notify.gitlab import GitLab
from paceline.notify.mail import Mail
from paceline.notify.webhooks import Slack, Webhook

FORGES: dict[str, type[GitHub] | type[GitLab]] = {"github": GitHub, "gitlab": GitLab}


def configured_channels(notify: Notify, site: str | None) -> Iterator[Channel]:
    """Yield a channel for each entry of `[notify]`. `site` is the dashboard's address."""
    for name, forge in FORGES.items():
        if settings := getattr(notify, name):
            connect = functools.partial(forge, settings)
            if {"comment", "issue"} & set(settings.post):
                yield PostChannel(name, connect, site, comments="comment" in settings.post)
            if "status" in settings.post:
                yield StatusChannel(f"{name}-status", connect, site)
    if notify.mail:
        yield Mail(notify.mail, site)
    if notify.slack:
        yield Slack(site)
    if notify.webhook:
        yield Webhook(site)
