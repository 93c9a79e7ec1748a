"""Optimisers over the unit cube. `x` holds the population, a member a row, and `tau` runs from 0 to 1."""

import math

import numpy as np

from rimewatch_trainer.fit.search.run import Run

INERTIA, PULL = 0.7, 1.5  # of a particle swarm
STAIRS = 3  # in the decay of RIME's step


def random_search(run: Run) -> None:
    """The control that every other optimiser has to beat."""
    while True:
        run.start()


def rime(run: Run) -> None:
    """RIME (Su et al., 2023), in a form that still moves in a run of a few iterations.

    Its inventors' code draws one step for the whole population, and scales it by cos(10πτ) and a staircase that ends at
    zero. With four iterations three such steps are nothing. Here the cosine is the RIME-RF paper's, every step is drawn
    anew, the staircase ends above zero, and the puncture comes first, so that it never makes a mere copy of the best.
    """
    x, losses = run.start()
    for tau in run.schedule():
        decay = 1 - round(STAIRS * tau) / (STAIRS + 2)
        step = (2 * run.every() - 1) * math.cos(math.pi * tau / 10) * decay * run.every()
        badness = np.abs(losses) / (np.linalg.norm(losses) or 1)
        punctured = np.where(run.every() < badness[:, None], run.best, x)  # hard rime
        grows = run.every() < math.sqrt(tau)  # soft rime
        grows[np.arange(len(x)), run.rng.integers(run.dims, size=len(x))] = True
        run.keep_better(x, losses, np.where(grows, run.best + step, punctured), strict=True)


def pso(run: Run) -> None:
    """Particle swarm optimisation."""
    x, own_losses = run.start()
    own_best, velocity = x.copy(), np.zeros_like(x)
    while True:
        velocity = np.clip(steer(run, velocity, x, own_best), -0.5, 0.5)
        x = np.clip(x + velocity, 0, 1)
        run.keep_better(own_best, own_losses, x)


def steer(run: Run, velocity: np.ndarray, x: np.ndarray, own_best: np.ndarray) -> np.ndarray:
    """Each particle's next velocity."""
    return INERTIA * velocity + PULL * run.every() * (own_best - x) + PULL * run.every() * (run.best - x)


def hho(run: Run) -> None:
    """Harris hawks optimisation (Heidari et al., 2019)."""
    x, losses = run.start()
    for tau in run.schedule():
        best, mean, other = run.best, x.mean(axis=0), run.anyone(x)
        energy = 2 * (2 * run.each() - 1) * (1 - tau)
        jump = 2 * (1 - run.each())
        heads, far, soft = run.each() < 0.5, np.abs(energy) >= 1, np.abs(energy) >= 0.5
        perch = np.where(
            heads, other - run.each() * np.abs(other - 2 * run.each() * x), best - mean - run.each() * run.each()
        )
        siege = np.where(soft, best - x - energy * np.abs(jump * best - x), best - energy * np.abs(best - x))
        dive = best - energy * np.abs(jump * best - np.where(soft, x, mean))
        diving = (~far & ~heads)[:, 0]

        moved = np.clip(np.where(far, perch, np.where(heads, siege, dive)), 0, 1)
        zigzag = np.clip(dive + 0.01 * run.every() * run.levy(), 0, 1)
        tried = run.evaluate(np.vstack([moved, zigzag[diving]]))
        moved_losses, zigzag_losses = tried[: len(x)], np.full(len(x), np.inf)
        zigzag_losses[diving] = tried[len(x) :]
        kept = ~diving | (moved_losses < losses)
        x[kept], losses[kept] = moved[kept], moved_losses[kept]
        kept = zigzag_losses < losses
        x[kept], losses[kept] = zigzag[kept], zigzag_losses[kept]


def sboa(run: Run) -> None:
    """Secretary bird optimisation (Fu et al., 2024): a hunt and then an escape."""
    x, losses = run.start()
    for done in run.schedule(passes=2):
        tau = min(done, 0.9)  # at 1, both moves would make mere copies of the best
        if tau < 1 / 3:
            hunt = x + run.every() * (run.anyone(x) - run.anyone(x))
        elif tau < 2 / 3:
            hunt = run.best + math.exp(tau**4) * (run.rng.standard_normal(x.shape) - 0.5) * (run.best - x)
        else:
            hunt = run.best + 0.5 * (1 - tau) ** (2 * tau) * x * run.levy()
        run.keep_better(x, losses, hunt)
        if run.rng.random() < 0.5:
            escape = run.best + (1 - tau) ** 2 * (2 * run.every() - 1) * x
        else:
            escape = x + run.every() * (run.rng.choice(x) - run.rng.integers(1, 3, (len(x), 1)) * x)
        run.keep_better(x, losses, escape)


def cuckoo(run: Run) -> None:
    """Cuckoo search (Yang and Deb, 2009): Lévy flights, and then a quarter of each nest is rebuilt."""
    x, losses = run.start()
    while True:
        run.keep_better(x, losses, x + 0.01 * run.levy() * (x - run.best))
        found = run.every() < 0.25
        run.keep_better(x, losses, x + found * run.each() * (run.rng.permutation(x) - run.rng.permutation(x)))


def aquila(run: Run) -> None:
    """The Aquila optimiser (Abualigah et al., 2021)."""
    x, losses = run.start()
    iterations = max(2.0, run.evaluations / run.population - 1)
    turn = np.arange(1, run.dims + 1)
    angle = 1.5 * math.pi - 0.005 * turn
    spiral = (10 + 0.00565 * turn) * (np.cos(angle) - np.sin(angle))
    for tau in run.schedule():
        best, mean = run.best, x.mean(axis=0)
        if tau <= 2 / 3:
            wide = best * (1 - tau) + run.each() * (mean - best)
            narrow = best * run.levy() + run.anyone(x) + run.each() * spiral
        else:
            slope = 2 * (1 - tau)
            quality = (tau * iterations) ** ((2 * run.each() - 1) / (1 - iterations) ** 2)
            wide = 0.1 * (best - mean) - 0.1 * run.each() * run.each()
            narrow = quality * best - slope * (run.each() * x + run.levy()) + run.each() * (2 * run.each() - 1)
        run.keep_better(x, losses, np.where(run.each() < 0.5, wide, narrow))


def fox(run: Run) -> None:
    """FOX (Mohammed and Rashid, 2023). Both of its moves scale the best point, so it drifts towards zero."""
    run.start()
    iterations = max(2.0, run.evaluations / run.population - 1)
    shortest = 1.0
    while True:
        jumping = run.each() < 0.5
        airtime = run.every().mean(axis=1, keepdims=True)
        jump = 0.5 * run.best * 4.905 * (airtime / 2) ** 2 * np.where(run.each() < 0.82, 0.18, 0.82)
        shortest = airtime[jumping].min(initial=shortest)
        walk = run.best * run.every() * shortest * 2 * (1 - 1 / iterations)
        run.evaluate(np.clip(np.where(jumping, jump, walk), 0, 1))


def gbo(run: Run) -> None:
    """The gradient-based optimiser (Ahmadianfar et al., 2020)."""
    x, losses = run.start()
    for tau in run.schedule():
        beta = 0.2 + (1 - tau**3) ** 2
        alpha = abs(beta * math.sin(1.5 * math.pi + math.sin(1.5 * math.pi * beta)))
        run.keep_better(x, losses, _gbo_move(run, x, x[losses.argmax()], alpha))


def _gbo_move(run: Run, x: np.ndarray, worst: np.ndarray, alpha: float) -> np.ndarray:
    best, u = run.best, run.each
    rho1, rho2 = alpha * (2 * u() - 1), alpha * (2 * u() - 1)
    others = np.argsort(run.rng.random((len(x), len(x))) + np.eye(len(x)))  # shuffled, with each member itself last
    a, b, c, e = (x[others[:, place % (len(x) - 1)]] for place in range(4))
    spread = np.abs(best - a + 2 * u() * np.abs((a + b + c + e) / 4 - x)) / 2
    delta = run.rng.integers(len(x), size=(len(x), 1)) * spread
    epsilon = 0.005 * (1 - u())

    def newton(span: np.ndarray) -> np.ndarray:
        return 2 * run.rng.standard_normal((len(x), 1)) * delta * x / (span + epsilon)

    x1 = x - rho1 * newton(worst - best) + u() * rho2 * (best - x)
    middle = x - newton(worst - best) / 2
    x2 = best - rho1 * newton(u() * (middle + u() * delta) - u() * (middle - u() * delta)) + u() * rho2 * (a - b)
    r, s = u(), u()
    moved = r * (s * x1 + (1 - s) * x2) + (1 - r) * (x - rho1 * (x2 - x1))

    shaken = u() < 0.5
    v1, v2, v3 = (np.where(shaken, scale * u(), 1) for scale in (2, 1, 1))
    stranger = np.where(u() < 0.5, run.anyone(x), run.every())
    escape = np.where(u() < 0.5, moved, best) + (2 * u() - 1) * (v1 * best - v2 * stranger)
    escape += run.rng.standard_normal((len(x), 1)) * rho1 * (v3 * (x2 - x1) + v2 * (a - b)) / 2
    return np.where(u() < 0.5, escape, moved)
