"""What each pipe of a core knows to be finished.

A launch numbers its instructions from 1, in the order in which they take effect. A clock holds
one such stamp per pipe: that instruction, and the earlier ones of its pipe and core, are done.
"""

from npucore.contract.hardware import CoreKind, Pipe

Clock = list[int]

_S = Pipe.S
_PIPES = len(Pipe)
_LANES = tuple(range(_PIPES))


class Clocks:
    """One core's clocks, and the ordering edges that move them. All change in place."""

    def __init__(self, kind: CoreKind) -> None:
        # By pipe: what is done before its next instruction starts.
        self.known: list[Clock] = [[0] * _PIPES for _ in range(_PIPES)]
        # Each pipe's latest instruction.
        self.issued: Clock = [0] * _PIPES
        # What all of the core's own pipes have learnt through S.
        self._common: Clock = [0] * _PIPES
        self._in_use = [self.known[pipe] for pipe in kind.pipes | {_S}]
        # A pipe that the core lacks shows work that another core does for it, such as a Matmul.
        self._remote = [pipe for pipe in Pipe if pipe not in kind.pipes | {_S}]

    def signal(self, pipe: int) -> Clock:
        """What is done once `pipe` has drained."""
        token = self.known[pipe].copy()
        token[pipe] = self.issued[pipe]
        return token

    def drained(self) -> Clock:
        """What is done once all of the core's own pipes have drained."""
        done = self.issued.copy()
        for pipe in self._remote:
            if done[pipe]:
                done[pipe] = max(clock[pipe] for clock in self._in_use)
        return done

    def wait(self, pipe: int, token: Clock) -> None:
        """`pipe` learns of `token`. S issues everything, so all pipes learn what it waits for."""
        if not pipe:
            self._wait_on_scalar(token)
            return
        # Unrolled: this runs more often than any instruction, and a loop takes twice as long.
        clock = self.known[pipe]
        s, v, m, mte1, mte2, mte3, fix = token
        if s > clock[0]:
            clock[0] = s
        if v > clock[1]:
            clock[1] = v
        if mte2 > clock[4]:
            clock[4] = mte2
        if mte3 > clock[5]:
            clock[5] = mte3
        if m or mte1 or fix:
            if m > clock[2]:
                clock[2] = m
            if mte1 > clock[3]:
                clock[3] = mte1
            if fix > clock[6]:
                clock[6] = fix

    def _wait_on_scalar(self, token: Clock) -> None:
        common = self._common
        for lane in _LANES:
            if token[lane] > common[lane]:
                common[lane] = stamp = token[lane]
                for clock in self._in_use:
                    if stamp > clock[lane]:
                        clock[lane] = stamp

    def barrier(self, pipe: int | None) -> None:
        if pipe is None:
            done = self.drained()
            for clock in self._in_use:
                clock[:] = done
        else:
            self.known[pipe][pipe] = self.issued[pipe]
