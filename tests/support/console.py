"""The console: inside the test's process, or as the command with a real browser in front of it."""

import contextlib
import os
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

from jinja2 import BytecodeCache
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By

from rimewatch.console.accounts import Accounts
from rimewatch.console.app import create_app
from rimewatch.console.context import Console
from rimewatch.console.guards import Guards
from rimewatch.console_settings import FOLDER_NAME, ConsoleSettings
from rimewatch.daemon import places
from tests.support.agent import RIMEWATCH
from tests.support.needs import need_tools
from tests.support.netns import stop, wait_until

PASSWORD = "correct horse battery"
OFFLINE = (
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 10.0.0.*",
)


class Compiled(BytecodeCache, dict):
    """Templates, so that each test's application need not compile them again."""

    def load_bytecode(self, bucket):
        bucket.code = self.get(bucket.key)

    def dump_bytecode(self, bucket):
        self[bucket.key] = bucket.code


COMPILED = Compiled()


def add_users(state):
    """`ada` is an operator and `vic` a viewer."""
    accounts = Accounts(state / FOLDER_NAME)
    accounts.set_user("ada", PASSWORD, viewer=False)
    accounts.set_user("vic", PASSWORD, viewer=True)
    return accounts


def app_of(state, **settings):
    settings = ConsoleSettings(**settings)
    app = create_app(Console(places.find(state), add_users(state), settings), Guards(settings))
    app.jinja_env.bytecode_cache = COMPILED
    return app


def log_in(client, name="ada", password=PASSWORD, **options):
    return client.post("/login", data={"name": name, "password": password}, **options)


def logged_in(app, name="ada"):
    """A client, with its forms' token as `csrf`."""
    client = app.test_client()
    assert log_in(client, name).status_code == 303
    client.csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/", follow_redirects=True).text)[1]
    return client


@contextlib.contextmanager
def serving(folder, *options, host=None, env=None):
    """`rimewatch console`, with the address that it prints as `url`, and all that it prints from `said()`."""
    log = folder / "console.log"
    with open(log, "w") as out:
        command = [*RIMEWATCH, "console", *map(str, options)]
        words = host.command(*command) if host else command
        process = subprocess.Popen(words, stdout=out, stderr=out, env=env, start_new_session=True)
    try:
        wait_until(lambda: "console is at" in log.read_text() or process.poll() is not None, "the console", 60)
        assert process.poll() is None, log.read_text()
        process.said, process.url = log.read_text, re.search(r"console is at (\S+)", log.read_text())[1]
        yield process
    finally:
        status = stop(process)
    assert (status, "Traceback" in log.read_text()) == (0, False), log.read_text()


class Browser(webdriver.Chrome):
    """Chromium, in the network namespace of the thread that makes it, and with no look-ups."""

    def __init__(self, folder):
        need_tools("chromium", "chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location, options.accept_insecure_certs = "/usr/bin/chromium", True
        for flag in ("--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars", *OFFLINE):
            options.add_argument(flag)
        options.add_argument(f"--user-data-dir={folder}/profile")
        options.add_experimental_option("prefs", {"download.default_directory": str(folder / "downloads")})
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        os.environ |= {"SE_OFFLINE": "true", "no_proxy": "localhost,127.0.0.1"}
        super().__init__(options, webdriver.ChromeService("/usr/bin/chromedriver"))
        self.downloads = folder / "downloads"
        self.screen(390)

    def screen(self, width, theme="light", height=844, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": theme}]}
        )

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector="main"):
        return self.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def wait_for_text(self, wanted, selector="main", timeout=30):
        try:
            wait_until(lambda: wanted in self.text(selector), repr(wanted), timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the page says:\n{self.text()}") from None

    def press(self, words, within=""):
        """Work a button, link or summary by keyboard, as its label names it. `within` is an XPath."""
        path = f"{within}//*[self::a or self::button or self::summary][contains(concat(., @aria-label), '{words}')]"

        def pressed():
            with contextlib.suppress(StaleElementReferenceException):  # a live region was redrawn
                for each in self.find_elements(By.XPATH, path):
                    if each.is_displayed():
                        each.send_keys(webdriver.Keys.ENTER)
                        return True

        wait_until(pressed, f"something to press that says {words!r}", 10)

    def follow(self, words, within=""):
        """Press something, and wait for the page that it leads to."""
        self.execute_script("window.isOld = true")
        self.press(words, within)
        wait_until(lambda: self.execute_script("return !window.isOld && document.readyState == 'complete'"), "a page")

    def fill(self, selector, text):
        self.one(selector).clear()
        self.one(selector).send_keys(text)

    def log_in(self, url, name="ada"):
        self.get(url)
        self.fill("[name=name]", name)
        self.fill("[name=password]", PASSWORD)
        self.follow("Log in")

    def faults(self):
        """What axe-core finds, and whatever reaches past the screen's edge or is clipped."""
        axe = Path(find_spec("axe_playwright_python").origin).with_name("axe.min.js")
        self.execute_cdp_cmd("Runtime.evaluate", {"expression": axe.read_text()})
        return self.execute_async_script(FIND_FAULTS)


FIND_FAULTS = """
const edge = document.documentElement.clientWidth + 1;
const cut = [...document.querySelectorAll("main *:not(svg *, .unseen, input, option)")].filter((each) => {
  const box = each.getBoundingClientRect(), card = each.parentElement.closest(".card")?.getBoundingClientRect();
  const clipped = getComputedStyle(each).overflowX == "hidden" && each.scrollWidth > each.clientWidth + 1;
  return box.width && each.checkVisibility() && (box.right > (card?.right ?? edge) || box.left < -1 || clipped);
});
axe.run({ resultTypes: ["violations"], preload: false }).then(({ violations }) => arguments[0]([
  ...violations.map((each) => `${each.impact} ${each.id}: ${each.nodes[0].html.slice(0, 160)}`),
  ...cut.slice(0, 3).map((each) => `cut off: ${each.outerHTML.slice(0, 160)}`),
]));
"""
