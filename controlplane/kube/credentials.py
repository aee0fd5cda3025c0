"""Where the API server is and who we are to it, as the `kubernetes` package reads them."""

import ssl
from dataclasses import dataclass
from typing import Any

import yaml

from controlplane.kube.errors import ApiUnreachable, ClusterUnavailable


@dataclass(frozen=True)
class Credentials:
    configuration: Any
    tls: ssl.SSLContext

    @property
    def server(self) -> str:
        return str(self.configuration.host).rstrip("/")

    async def headers(self) -> dict[str, str]:
        # In a pod, this reads the service account's token again once a minute.
        try:
            token = await self.configuration.get_api_key_with_prefix("BearerToken")
        except Exception as error:  # A file, a plugin or an identity provider, and its text may be the token.
            raise ApiUnreachable(f"our token cannot be renewed ({type(error).__name__})") from None
        return {"Authorization": token.strip()} if token else {}


async def load_credentials(kubeconfig: str, apiserver_host: str) -> Credentials:
    """Use what the flags name, or else the pod's service account.

    $KUBECONFIG and ~/.kube/config are never read: a controller that is started by accident on a laptop
    must not take over whichever cluster happens to be current there.
    """
    # Imported here because it is slow to load, and commands that need no cluster import this package.
    from kubernetes.aio import client, config

    configuration = client.Configuration()
    try:
        if kubeconfig:
            await config.load_kube_config(
                kubeconfig, client_configuration=configuration, persist_config=False
            )
        elif not apiserver_host:
            config.load_incluster_config(configuration)
        if apiserver_host:
            configuration.host = apiserver_host if "://" in apiserver_host else f"https://{apiserver_host}"
        return Credentials(configuration, tls_context(configuration))
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
        # These errors quote the file, which holds keys.
        raise ClusterUnavailable(f"The file {kubeconfig} is not a well-formed kubeconfig.") from error
    except (config.ConfigException, OSError) as error:
        cause = str(error).rstrip(".")
        if kubeconfig:
            raise ClusterUnavailable(f"The kubeconfig {kubeconfig} cannot be used: {cause}.") from error
        raise ClusterUnavailable(
            f"There is no service account to use ({cause}); outside a pod, pass --kubeconfig."
        ) from error
    except Exception as error:  # Whatever an identity provider's client raises.
        raise ClusterUnavailable(f"The credentials cannot be loaded ({type(error).__name__}).") from error


def tls_context(configuration: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Python 3.13 turns this on, and it refuses the CAs of long-lived clusters that Go accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
