"""What differs whatever the route: credentials, consumers' own plugins, and certificates."""

import hashlib
from collections.abc import Hashable, Iterator

from controlplane.proxies.comparison import Absence, Change, Comparison
from controlplane.proxies.kong.answers.backends import fingerprint
from controlplane.proxies.kong.answers.config import Consumer, Credential, KongConfig
from controlplane.proxies.kong.answers.gateway import Gateway


def compare_identities(held: Gateway, ours: Gateway, into: Comparison) -> Iterator[None]:
    yield from _credentials(held.config, ours.config, into)
    before, after = held.plugins.of_consumers(), ours.plugins.of_consumers()
    consumers = {each.label: each.owner for each in ours.config.consumers.values()}
    for plugin in sorted(before ^ after, key=str):
        is_lost = plugin in before
        now, then = (str(plugin), "none") if is_lost else ("none", str(plugin))
        opens = is_lost and plugin.is_guard and plugin.consumer in consumers
        owner, others = consumers.get(plugin.consumer), tuple(filter(None, [plugin.owner]))
        into.changes.append(
            Change("guard" if plugin.is_guard else "plugin", now, then, None, owner, owner, others, opens)
        )
        yield
    yield from _certificates(held.config, ours.config, into)


def _credentials(held: KongConfig, ours: KongConfig, into: Comparison) -> Iterator[None]:
    """Kong lists a password as a digest that is salted with its consumer's id, which ours may not share."""
    salts = {each.label: each.id for each in held.consumers.values()} if held.has_hashed_passwords else None
    found: set[Change] = set()
    for kind in held.credentials:
        before: dict[Hashable, tuple[Consumer, Credential]] = {}
        after = before.copy()
        for config, known in ((held, before), (ours, after)):
            for credential in config.credentials[kind].values():
                consumer = config.consumers[credential.consumer]
                password = credential.password
                if password and salts is not None and config is ours:
                    salted = password + salts.get(consumer.label, "")
                    password = hashlib.sha1(salted.encode(), usedforsecurity=False).hexdigest()
                known[consumer.label, password, *_proof(credential)] = consumer, credential
                yield
        for key in before.keys() | after.keys():
            consumer, credential = before.get(key) or after[key]
            what, owner = f"a credential of {consumer.label} for {kind}", consumer.owner
            if key not in after:
                found.add(Change("credential", f"{what} works", "it does not", source=owner))
                into.absences |= {Absence(owner, f"consumer {consumer.label}", True)} if owner else set()
            elif key not in before:
                found.add(Change("credential", f"{what} does not work", "it works", heir=owner))
            elif credential.hash_secret and salts is not None:
                found.add(
                    Change("unknown", f"Kong keeps only a hash of {what}", "unknown", None, owner, owner)
                )
            yield
    into.changes += sorted(found, key=str)


def _proof(it: Credential) -> tuple[str, ...]:
    """Kong makes up a secret for a key pair, and salts a hashed one at random."""
    secret = it.secret if it.algorithm.startswith("HS") else it.rsa_public_key.strip()
    return (
        it.key,
        it.username,
        it.group,
        it.algorithm,
        secret,
        it.client_id,
        it.client_secret * (not it.hash_secret),
    )


def _certificates(held: KongConfig, ours: KongConfig, into: Comparison) -> Iterator[None]:
    before, after = (
        {sni.name: config.certificates[sni.certificate] for sni in config.snis.values()}
        for config in (held, ours)
    )
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if fingerprint(old) != fingerprint(new):
            now, then = (
                f"{name} gets " + (f"certificate {fingerprint(each)}" if each else "none of its own")
                for each in (old, new)
            )
            source, heir = (each.owner if each else None for each in (old, new))
            into.changes.append(Change("certificate", now, then, None, source, heir))
        yield
