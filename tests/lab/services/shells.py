"""OpenSSH, vsftpd and telnetd. All three check the sandbox's own account."""

import ftplib
import random
import re
import shutil
import socket

from tests.lab.sandbox import HOME, PASSWORD, USER
from tests.lab.scene import require
from tests.lab.services.base import TIMEOUT, Door, receive, receive_until
from tests.support.netns import run

WONT, DO, DONT = 252, 253, 254


class Ssh(Door):
    usual_port = 22
    usual_period = 25.0
    refusal = "Failed password"

    def command(self):
        self.key = self.new_key("user")
        # Drawn once a scene, since a fleet's clients are alike. The default exchange is dear in CPU, so it is rare.
        self.exchange = self.scene.pick(
            "kex", *["curve25519-sha256"] * 3, "ecdh-sha2-nistp256", "sntrup761x25519-sha512@openssh.com"
        )
        self.cipher = self.scene.pick("cipher", "chacha20-poly1305@openssh.com", "aes128-ctr", "aes256-gcm@openssh.com")
        lines = [
            f"Port {self.port}",
            f"HostKey {self.new_key('host', self.scene.pick('host_key', 'ed25519', 'ecdsa', 'rsa'))}",
            f"AuthorizedKeysFile {self.key}.pub",
            f"UsePAM {self.scene.pick('pam', 'yes', 'yes', 'no')}",
            f"MaxAuthTries {self.scene.pick('max_tries', 6, 6, 10)}",
            "KbdInteractiveAuthentication no",
            "StrictModes no",
            "PidFile none",
            "Subsystem sftp internal-sftp",
        ]
        return [shutil.which("sshd"), "-D", "-e", "-f", self.configure("\n".join(lines) + "\n")]

    def new_key(self, role, kind="ed25519"):
        path = self.scene.folder / f"{self.name}-{role}"
        run("ssh-keygen", "-q", "-t", kind, *["-b", 2048] * (kind == "rsa"), "-N", "", "-f", path)
        return path

    def options(self, *more):
        always = [
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "IdentitiesOnly=yes",
            "IdentityAgent=none",
        ]
        chosen = [f"Port={self.port}", f"KexAlgorithms={self.exchange}", f"Ciphers={self.cipher}"]
        return ["-F", "none", *(f"-o{option}" for option in (*always, *chosen, *more))]

    def login(self, password, user=USER):
        options = self.options("PubkeyAuthentication=no", "NumberOfPasswordPrompts=1")
        done = run(
            "sshpass", "-p", password, "ssh", *options, f"{user}@{self.address}", "uptime", check=False, input=""
        )
        require(not done.returncode or "Permission denied" in done.stderr, f"ssh got an answer: {done.stderr}")
        return not done.returncode

    def type_passwords(self, typos):
        """Be a person who needs several tries in one connection, and then works for a moment."""
        answers = self.scene.write(
            "answers", "".join(f"{PASSWORD[:-n]}\n" for n in range(typos, 0, -1)) + f"{PASSWORD}\n"
        )
        typist = self.scene.write("typist", f"#!/bin/sh\nsleep 2; head -1 {answers}; sed -i 1d {answers}\n")
        typist.chmod(0o755)
        asking = ["env", f"SSH_ASKPASS={typist}", "SSH_ASKPASS_REQUIRE=force"]
        work = "for step in 1 2 3 4; do ls -l /etc | head -20; sleep 1; done"
        run(*asking, "ssh", "-tt", *self.options("PubkeyAuthentication=no"), f"{USER}@{self.address}", work, input="")

    def login_by_key(self, *keys_tried_first):
        keys = (f"IdentityFile={key}" for key in (*keys_tried_first, self.key))
        run(
            "ssh",
            *self.options("BatchMode=yes", *keys),
            f"{USER}@{self.address}",
            random.choice(["true", "df", "id"]),
            input="",
        )

    def copy(self, file):
        run("scp", *self.options("BatchMode=yes", f"IdentityFile={self.key}"), file, f"{USER}@{self.address}:copy")

    def read_banner(self):
        with self.connect() as connection:
            receive_until(connection, b"SSH-2.0")

    def read_host_key(self):
        run("ssh-keyscan", "-T", TIMEOUT, "-p", self.port, self.address)


class Ftp(Door):
    usual_port = 21
    usual_period = 10.0
    refusal = "FAIL LOGIN"

    def command(self):
        lines = [
            "listen=NO" if ":" in self.address else "listen=YES",
            "listen_ipv6=YES" if ":" in self.address else "listen_ipv6=NO",
            f"listen_port={self.port}",
            f"delay_failed_login={self.scene.pick('ftp_delay', 0, 1)}",
            f"vsftpd_log_file={self.scene.folder / self.name}",
            "xferlog_enable=YES",
            "local_enable=YES",
            "anonymous_enable=NO",
            "pam_service_name=vsftpd",
            "seccomp_sandbox=NO",
            "isolate_network=NO",
            "max_per_ip=0",
        ]
        return ["vsftpd", self.configure("\n".join(lines) + "\n")]

    def login(self, password, user=USER, files=1, passive=True):
        with ftplib.FTP(timeout=TIMEOUT) as client:
            client.connect(self.address, self.port)
            try:
                client.login(user, password)
            except ftplib.error_perm:
                return False
            client.set_pasv(passive)
            client.nlst()
            for _ in range(files):
                client.retrbinary(f"RETR {HOME}/recipe.bin", len, rest=random.randrange(20_000))
        return True


class Telnet(Door):
    usual_port = 23
    usual_period = 15.0
    refusal = "Login incorrect"
    program = "telnetd -h"

    def command(self):
        # -v copies the dialogue to the log, as login itself reports only to syslog.
        return [
            "socat",
            "-v",
            f"TCP6-LISTEN:{self.port},ipv6only=0,fork,reuseaddr,backlog=64",
            f"EXEC:{self.program}",
        ]

    def login(self, password, user=USER):
        return self.try_passwords([password], user)

    def try_passwords(self, passwords, user=USER, keystroke=0.0):
        with self.connect() as connection:
            self._await(connection, b"login: ")
            for password in passwords:
                self._type(connection, user, keystroke)
                self._await(connection, b"Password: ")
                self._type(connection, password, keystroke)
                if b"incorrect" not in self._await(connection, b"$ ", b"\r\n" + self.prompt):
                    self._type(connection, "uptime", keystroke)
                    self._await(connection, b"$ ")
                    self._type(connection, "exit", keystroke)
                    return True
        return False

    @property
    def prompt(self):
        return f"{socket.gethostname()} login: ".encode()

    def _type(self, connection, line, keystroke):
        for keys in [*line, "\r\n"] if keystroke else [line + "\r\n"]:
            self.scene.pause(keystroke * random.uniform(0.5, 2))
            connection.sendall(keys.encode())

    def _await(self, connection, *prompts):
        """Read up to a prompt, declining every option on the way."""
        text = b""
        while not any(prompt in text for prompt in prompts):
            text += (data := receive(connection))
            offers = re.findall(rb"\xff([\xfb\xfd])(.)", data, re.DOTALL)
            connection.sendall(
                b"".join(bytes([255, WONT if verb[0] == DO else DONT]) + option for verb, option in offers)
            )
        return text


class BareTelnet(Telnet):
    """A login prompt with no option negotiation, as on a serial device server."""

    program = "login,pty,setsid,ctty,stderr"
