"""Two network namespaces, joined by a veth pair and isolated from everything else."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from support.peers import require_dependency


@dataclass
class NetworkNamespace:
    pid: int
    host: str

    @property
    def command_prefix(self):
        """The arguments that run a following command in this namespace."""
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def run_ip(self, arguments):
        subprocess.run([*self.command_prefix, "ip", *arguments.split()], check=True)

    def set_link_up(self):
        self.run_ip("link set veth0 up")

    def set_link_down(self):
        self.run_ip("link set veth0 down")


@contextmanager
def create_namespace_pair():
    has_tools = all(map(shutil.which, ("ip", "unshare", "nsenter")))
    is_permitted = has_tools and subprocess.run(["unshare", "--net", "true"]).returncode == 0
    require_dependency(is_permitted, "iproute2, and permission to create network namespaces")
    with ExitStack() as stack:
        namespaces = []
        for host in ("192.0.2.1", "192.0.2.2"):
            # The namespace lasts until this process's stdin is closed.
            process = subprocess.Popen(
                ["unshare", "--net", "sh", "-c", "echo; cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            assert stack.enter_context(process).stdout.readline()
            namespaces.append(NetworkNamespace(process.pid, host))
        namespaces[0].run_ip(f"link add veth0 type veth peer name veth0 netns {namespaces[1].pid}")
        for namespace in namespaces:
            namespace.run_ip(f"address add {namespace.host}/24 dev veth0")
            namespace.run_ip("link set lo up")
            namespace.set_link_up()
        yield namespaces
