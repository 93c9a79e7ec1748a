"""Login dialogues. Guessers and rightful users share them, so only their behaviour tells them apart."""

import base64
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from struct import pack

from rimewatch_trainer.simulator import payloads
from rimewatch_trainer.simulator.scene import Scene
from rimewatch_trainer.simulator.tcp import SERVER, Tcp
from rimewatch_trainer.simulator.wire import Host


class Login(ABC):
    """A service on one server, with the habits of one client program."""

    ports: tuple[int, ...]
    most_tries = 1  # on one connection
    repeatable = True  # the same password gives the same bytes
    typed = False  # a person sends one key at a time, where the protocol shows it
    events = 40  # of input, in a session on a remote desktop

    def __init__(self, scene: Scene, server: Host) -> None:
        self.scene, self.server, self.dice = scene, server, scene.dice
        self.port = self.dice.service_port(*self.ports)
        self.name = self.dice.word(4, 24)
        self.penalty = self.dice.pick(0, 0, self.dice.wide(0.01, 3))  # the server's pause before it refuses
        self.style = self.dice.chance(0.5)  # chooses between two common forms of the dialogue

    def session(
        self,
        client: Host,
        at: float,
        credentials: Sequence[tuple[str, str]],
        succeeds: bool = False,
        pause: float = 0.0,
    ) -> float:
        """Try each (user, password) on one connection. Only the last can succeed. Return the time of the end."""
        talk = self.scene.tcp(client, self.server, self.port, at).open()
        self.greet(talk)
        for number, (user, password) in enumerate(credentials, 1):
            accepted = succeeds and number == len(credentials)
            self.attempt(talk.wait(pause * self.dice.uniform(0.5, 1.5)), user, password, accepted)
        if succeeds:
            self.work(talk)
        return (talk.close(SERVER) if self.most_tries == 1 and not succeeds else talk.end()).now

    def verdict(self, talk: Tcp, request: bytes, accepted: bool, welcome: bytes, refusal: bytes) -> None:
        talk.exchange(request, welcome if accepted else refusal, 0 if accepted else self.penalty)

    @abstractmethod
    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        """Offer the credentials once."""

    def greet(self, talk: Tcp) -> None:  # noqa: B027
        """Exchange what comes before the credentials, if anything does."""

    def work(self, talk: Tcp) -> None:  # noqa: B027
        """Do what the user came for, if the login did not do it already."""


def lines(talk: Tcp, *pairs: tuple[str, str]) -> None:
    for request, response in pairs:
        talk.exchange(f"{request}\r\n".encode(), f"{response}\r\n".encode())


class Ftp(Login):
    ports, most_tries = (21, 21, 2121), 5

    def greet(self, talk: Tcp) -> None:
        talk.answer(f"220 {self.name} FTP server ready\r\n".encode())

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        lines(talk, (f"USER {user}", f"331 Password required for {user}" if self.style else "331 Send the password."))
        replies = b"230 Login successful.\r\n", b"530 Login incorrect.\r\n"
        self.verdict(talk, f"PASS {password}\r\n".encode(), accepted, *replies)

    def work(self, talk: Tcp) -> None:
        steps = ("PWD", '257 "/"'), ("TYPE I", "200 Binary mode."), ("SIZE log.csv", f"213 {self.dice.count(9, 9999)}")
        lines(talk, *steps[: self.dice.randint(0, 3)], ("QUIT", "221 Goodbye."))


class Pop3(Login):
    ports, most_tries = (110,), 3

    def greet(self, talk: Tcp) -> None:
        talk.answer(f"+OK {self.name} ready\r\n".encode())

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        lines(talk, (f"USER {user}", "+OK"))
        replies = b"+OK Logged in.\r\n", b"-ERR [AUTH] Authentication failed.\r\n"
        self.verdict(talk, f"PASS {password}\r\n".encode(), accepted, *replies)

    def work(self, talk: Tcp) -> None:
        lines(talk, ("STAT", "+OK 0 0"), ("QUIT", "+OK Logging out."))


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class Smtp(Login):
    ports, most_tries = (25, 587), 10

    def greet(self, talk: Tcp) -> None:
        talk.answer(f"220 {self.name}.example ESMTP\r\n".encode())
        lines(talk, ("EHLO client.example", f"250-{self.name}.example\r\n250-SIZE 10240000\r\n250 AUTH PLAIN LOGIN"))

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        if self.style:
            lines(talk, ("AUTH LOGIN", "334 VXNlcm5hbWU6"), (encoded(user), "334 UGFzc3dvcmQ6"))
        secret = encoded(password) if self.style else "AUTH PLAIN " + encoded(f"\0{user}\0{password}")
        replies = b"235 2.7.0 Authentication successful\r\n", b"535 5.7.8 Authentication failed\r\n"
        self.verdict(talk, f"{secret}\r\n".encode(), accepted, *replies)

    def work(self, talk: Tcp) -> None:
        lines(talk, ("MAIL FROM:<plc@plant.example>", "250 Ok"), ("RCPT TO:<ops@plant.example>", "250 Ok"))
        lines(talk, ("DATA", "354 Go on"), (f"Subject: report\r\n\r\n{self.dice.word(40, 150)}\r\n.", "250 Queued"))
        lines(talk, ("QUIT", "221 Bye"))


class Telnet(Login):
    ports, most_tries = (23, 23, 2323), 4

    def greet(self, talk: Tcp) -> None:
        talk.answer(b"\xff\xfd\x18\xff\xfd\x1f\xff\xfb\x01\xff\xfb\x03")
        talk.exchange(b"\xff\xfc\x18\xff\xfc\x1f\xff\xfd\x01\xff\xfd\x03", f"{self.name} login: ".encode())

    def enter(self, talk: Tcp, text: str, echoed: bool) -> bytes:
        """Type the text, and return what is left to send with the Enter key."""
        if not self.typed:
            return f"{text}\r\n".encode()
        for key in text:
            talk.wait(self.dice.wide(0.08, 0.5)).ask(key.encode()).answer(key.encode() * echoed)
        return b"\r\n"

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        rest = self.enter(talk, user, echoed=True)
        talk.exchange(rest, rest * self.style + b"Password: ")
        replies = b"\r\nWelcome\r\n# ", f"\r\nLogin incorrect\r\n{self.name} login: ".encode()
        self.verdict(talk, self.enter(talk, password, echoed=False), accepted, *replies)

    def work(self, talk: Tcp) -> None:
        for command in ("show status", "uptime", "exit")[self.dice.randrange(2) :]:
            talk.exchange(self.enter(talk, command, echoed=True), f"{self.dice.word(20, 180)}\r\n# ".encode())


class HttpBasic(Login):
    ports, most_tries = (80, 80, 8080), 20

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        header = f"Authorization: Basic {encoded(f'{user}:{password}')}\r\n"
        refusal = payloads.http_response(20 * len(self.name), 401, 'WWW-Authenticate: Basic realm="device"\r\n')
        page = payloads.http_response(60 * len(self.name) + self.dice.randrange(4))
        self.verdict(talk, payloads.http_request(self.server, "/admin", header), accepted, page, refusal)


class HttpForm(Login):
    ports, most_tries = (80, 80, 8080), 20

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        form = payloads.http_response(120 * len(self.name))
        if self.style:
            talk.exchange(payloads.http_request(self.server, "/login"), form)
        request = payloads.http_request(self.server, "/login", body=f"user={user}&password={password}".encode())
        self.verdict(talk, request, accepted, payloads.http_response(0, 302, "Location: /home\r\n"), form)

    def work(self, talk: Tcp) -> None:
        payloads.web_fetch(talk, False, self.dice.count(300, 9000), "/home")


class HttpDigest(Login):
    ports, most_tries, repeatable = (80, 8080, 554), 3, False

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        challenge = payloads.http_response(0, 401, f'WWW-Authenticate: Digest nonce="{self.dice.noise(8).hex()}"\r\n')
        talk.exchange(payloads.http_request(self.server), challenge)
        header = f'Authorization: Digest username="{user}", response="{self.dice.noise(16).hex()}"\r\n'
        self.verdict(
            talk, payloads.http_request(self.server, "/", header), accepted, payloads.http_response(90), challenge
        )


class Redis(Login):
    ports, most_tries = (6379,), 20

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        words = ["AUTH", user, password] if self.style else ["AUTH", password]
        command = f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
        self.verdict(talk, command.encode(), accepted, b"+OK\r\n", b"-WRONGPASS invalid username-password pair\r\n")


class Mqtt(Login):
    ports = (1883,)

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        replies = payloads.mqtt_connack(), payloads.mqtt_connack(False)
        self.verdict(talk, payloads.mqtt_connect(self.name, user, password), accepted, *replies)

    def work(self, talk: Tcp) -> None:
        talk.ask(payloads.mqtt_publish(f"plant/{self.name}", payloads.reading(self.dice))).ask(payloads.MQTT_DISCONNECT)


def mysql(number: int, body: bytes) -> bytes:
    return pack("<I", number << 24 | len(body)) + body


class Mysql(Login):
    ports, repeatable = (3306,), False
    OK = b"\0\0\0\x02\0\0\0"

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        salt, plugin = self.dice.word(20, 20).encode(), b"mysql_native_password\0"
        version = b"\x0a5.7.44\0" + self.dice.noise(4) + salt[:8] + b"\0\xff\xf7\x21\x02\0\x08\0\x15" + bytes(10)
        talk.answer(mysql(0, version + salt[8:] + b"\0" + plugin))
        proof = hashlib.sha1(salt + password.encode()).digest()
        login = pack("<IIB23x", 0x8A285, 1 << 24, 33) + user.encode() + b"\0\x14" + proof + plugin
        refusal = b"\xff\x15\x04#28000" + f"Access denied for user '{user}' (using password: YES)".encode()
        self.verdict(talk, mysql(1, login), accepted, mysql(2, self.OK), mysql(2, refusal))

    def work(self, talk: Tcp) -> None:
        for _ in range(self.dice.count(1, 5)):
            query = f"\x03INSERT INTO readings VALUES ({self.dice.count(1, 9999)})"
            talk.exchange(mysql(0, query.encode()), mysql(1, self.OK))
        talk.ask(mysql(0, b"\x01"))


class Ssh(Login):
    """Only the sizes are real: those of OpenSSH under two common ciphers."""

    ports = (22,)
    most_tries = 6
    repeatable = False

    def sealed(self, size: int) -> bytes:
        block, tag = (8, 20) if self.style else (16, 36)
        return self.dice.noise(-(-(size + 5) // block) * block + tag)

    def greet(self, talk: Tcp) -> None:
        banner, noise = b"SSH-2.0-OpenSSH_9.2\r\n", self.dice.noise
        talk.exchange(banner, banner).exchange(noise(1400), noise(1100)).exchange(noise(48), noise(600))
        talk.exchange(noise(16) + self.sealed(17), self.sealed(17)).exchange(self.sealed(40), self.sealed(24))

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        self.verdict(talk, self.sealed(45 + len(user + password)), accepted, self.sealed(1), self.sealed(24))

    def work(self, talk: Tcp) -> None:
        talk.exchange(self.sealed(80), self.sealed(17)).exchange(self.sealed(60), self.sealed(120))


class Desktop(Login):
    """A remote desktop, where a login leads to input events and screen updates."""

    repeatable = False

    def work(self, talk: Tcp) -> None:
        for _ in range(self.events):
            talk.wait(self.dice.wide(0.02, 3)).exchange(*self.update(self.dice.count(40, 12000)))

    @abstractmethod
    def update(self, size: int) -> tuple[bytes, bytes]:
        """Return an input event, and the change of the screen that it causes."""


class Rdp(Desktop):
    ports = (3389,)

    def greet(self, talk: Tcp) -> None:
        request = b"\x03\0\0\x13\x0e\xe0\0\0\0\0\0\x01\0\x08\0\x03\0\0\0"
        payloads.tls_handshake(talk.exchange(request, b"\x03\0\0\x13\x0e\xd0\0\0\x12\x34\0\x02\0\x08\0\x02\0\0\0"))

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        dice = self.dice
        talk.exchange(payloads.tls_record(dice, 80), payloads.tls_record(dice, 220 + 4 * len(self.name)))
        proof = payloads.tls_record(dice, 560 + 2 * len(user))
        self.verdict(talk, proof, accepted, payloads.tls_record(dice, 340), payloads.tls_record(dice, 40))

    def update(self, size: int) -> tuple[bytes, bytes]:
        return payloads.tls_record(self.dice, self.dice.randint(30, 70)), payloads.tls_record(self.dice, size)


class Vnc(Desktop):
    ports = (5900, 5901)

    def greet(self, talk: Tcp) -> None:
        talk.answer(b"RFB 003.008\n").exchange(b"RFB 003.008\n", b"\x01\x02").exchange(b"\x02", self.dice.noise(16))

    def attempt(self, talk: Tcp, user: str, password: str, accepted: bool) -> None:
        self.verdict(talk, self.dice.noise(16), accepted, bytes(4), b"\0\0\0\x01\0\0\0\x15Authentication failed")

    def work(self, talk: Tcp) -> None:
        screen = pack("!HHBBBBHHHBBB3xI", 1280, 800, 32, 24, 0, 1, 255, 255, 255, 16, 8, 0, 3) + b"hmi"
        super().work(talk.exchange(b"\x01", screen))

    def update(self, size: int) -> tuple[bytes, bytes]:
        pixels = pack("!HHHHHHI", 0, 1, 0, 0, size // 4, 1, 0) + self.dice.noise(40).ljust(size // 4 * 4, b"\0")
        return pack("!BBHHHH", 3, 1, 0, 0, 1280, 800), pixels


SERVICES: dict[str, type[Login]] = {
    "ftp": Ftp,
    "telnet": Telnet,
    "http_basic": HttpBasic,
    "http_form": HttpForm,
    "http_digest": HttpDigest,
    "redis": Redis,
    "mqtt": Mqtt,
    "smtp": Smtp,
    "pop3": Pop3,
    "mysql": Mysql,
    "ssh": Ssh,
    "rdp": Rdp,
    "vnc": Vnc,
}
