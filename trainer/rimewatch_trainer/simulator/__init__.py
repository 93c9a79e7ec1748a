"""A traffic simulator that writes labelled captures. It only writes files, and never opens a socket.

For a capture of your own:

    scene = Scene(seed=1)
    client, server = scene.hosts(2)
    scene.arp(client, server, at=0)
    scene.tcp(client, server, 7, at=0.1).open().exchange(b"hello", b"hello").close()
    scene.ping(client, scene.remote(), at=1)
    scene.write(path)
"""

from rimewatch_trainer.simulator.scene import Scene

__all__ = ["Scene"]
