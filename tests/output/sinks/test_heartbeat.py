import msgspec
import pytest

from rimewatch.eve import notice
from rimewatch.output.router import send_test
from tests.support.alerts import alert, settings
from tests.support.inboxes import Webhook
from tests.support.netns import wait_until


def test_the_url_is_fetched_for_a_living_sensor_and_for_nothing_else(start):
    with Webhook() as hook:
        router = start(heartbeat=[hook.url("http", "push/t0ps3cret?status=up")])
        for count, state in enumerate(("started", "running"), 1):
            router.send(notice("heartbeat", state, state=state))
            wait_until(lambda count=count: len(hook.posts) == count, "the request")
        for event in alert(), notice("warning", "no packets"), notice("heartbeat", "stopped", state="stopped"):
            router.send(event)
        router.close()
    assert hook.posts == ["/push/t0ps3cret?status=up"] * 2
    assert router.endpoints() == [("127.0.0.1", hook.port)]


def test_a_failure_is_named_without_the_secret():
    with Webhook() as hook:
        hook.status = 404
        [result] = send_test(settings(heartbeat=[hook.url("http")]), [alert()])
    assert result["error"] == "the service answered with HTTP status 404" and "t0ps3cret" not in str(result)


@pytest.mark.parametrize("url", ["hc-ping.test/t0ps3cret", "ftp://host/t0ps3cret", "https://host/t0ps3cret x"])
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(msgspec.ValidationError, match="http:// or https://") as refusal:
        settings(heartbeat=[url])
    assert "t0ps3cret" not in str(refusal.value)
