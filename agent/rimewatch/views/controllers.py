"""The controllers and brokers among a site's devices, as the report lists them."""

from typing import NamedTuple

from rimewatch.site.directory import Directory


class Controller(NamedTuple):
    label: str
    maker: str
    model: str
    firmware: str
    protocols: list[str]
    readers: list[str]
    writers: list[str]


def controllers_in(directory: Directory) -> list[Controller]:
    devices = directory.listed()
    names = {address: device.name for device in devices for address in device.addresses if device.name}

    def labels(addresses: list[str]) -> list[str]:
        return [f"{address} ({names[address]})" if address in names else address for address in addresses]

    return [
        Controller(
            device.label,
            device.facts.get("stated_maker") or device.vendor or "",
            device.facts.get("model", ""),
            device.facts.get("firmware", ""),
            device.facts["protocols"],
            labels(device.facts.get("readers", [])),
            labels(device.facts.get("writers", [])),
        )
        for device in devices
        if "protocols" in device.facts
    ]
