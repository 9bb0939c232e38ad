"""One scheduler's private copy of the room on the nodes."""

from collections.abc import Mapping

from ktop.systems.kueue.topology import placing
from ktop.systems.kueue.topology.domains import Charges, DomainRoom
from ktop.systems.kueue.topology.gang import Gang, GangRules, Gangs
from ktop.systems.kueue.topology.tree_nodes import TreeNodes
from ktop.systems.kueue.workload_info import WorkloadInfo


class NodeLedger:
    """A change reaches the room only when the room is next asked about, since many are undone before that."""

    def __init__(self, nodes: TreeNodes) -> None:
        self._occupancy = nodes.occupancy
        self.ending = dict(nodes.ending)
        """By job, the keys of the occupants from the start that have yet to end."""
        self._fit_without_workloads: dict[Gangs, bool] = {}
        self._wanted: dict[str, Charges] = {}
        """By key, whatever has been set. Any other occupant is as the room started."""
        self._start_from(self._occupancy.rooms.present, self._occupancy.charges)

    def _start_from(self, room: DomainRoom, charges: Mapping[str, Charges]) -> None:
        self._room = room.copy()
        self._at_start = charges
        self._most_slices: dict[GangRules, int] = {}
        """Upper bounds, which hold until room is given back."""
        self._known_to_fit: set[Gang] = set()
        """This holds until room is taken."""
        self._applied: dict[str, Charges] = {}
        self._pending = dict(self._wanted)

    def charges_of(self, holder: WorkloadInfo) -> Charges:
        return self._occupancy.charges.get(holder.key, ()) if holder.placement is None else holder.placement

    def set(self, key: str, charges: Charges) -> None:
        self._wanted[key] = self._pending[key] = charges

    def release(self, job: str) -> None:
        for key in self.ending.pop(job, ()):
            self.set(key, ())

    def release_all_that_end(self) -> None:
        """Of those that were never set, such as the jobs of other trees."""
        self.ending = {}
        self._start_from(self._occupancy.rooms.lasting, self._occupancy.lasting_charges)

    def _current_room(self) -> DomainRoom:
        for key, charges in self._pending.items():
            before = self._applied.get(key, self._at_start.get(key, ()))
            if before != charges:
                if before:
                    self._room.give_back(before)
                    self._most_slices.clear()
                if charges:
                    self._room.take(charges)
                    self._known_to_fit.clear()
                self._applied[key] = charges
        self._pending.clear()
        return self._room

    def fits(self, gangs: Gangs) -> bool:
        room = self._current_room()
        if len(gangs) > 1:
            return placing.fits(room, gangs)
        [gang] = gangs
        if gang in self._known_to_fit:
            return True
        if self._most_slices.get(gang.rules, gang.slices) < gang.slices:
            return False
        if placing.fits(room, gangs):
            self._known_to_fit.add(gang)
            return True
        self._most_slices[gang.rules] = placing.most_slices(room, gang.rules, gang.rules.binding_height)
        return False

    def place(self, gangs: Gangs) -> Charges:
        return placing.place(self._current_room(), gangs)

    def fits_without_workloads(self, gangs: Gangs) -> bool:
        fits = self._fit_without_workloads.get(gangs)
        if fits is None:
            fits = self._fit_without_workloads[gangs] = placing.fits(self._occupancy.rooms.without_workloads, gangs)
        return fits

    def place_without_workloads(self, gangs: Gangs) -> Charges:
        return placing.place(self._occupancy.rooms.without_workloads, gangs)
