from ktop.cli.unattended import StoreFaults
from ktop.monitor.past.summary import Past, StoreState
from ktop.monitor.picture import Origin, Picture
from ktop.sources.history.faults import Fault


def test_a_collector_warns_once_each_time_that_its_history_fails(capsys):
    store_faults = StoreFaults()
    for fault in (None, Fault("full"), Fault("full"), None, Fault("full")):
        past = Past(store=StoreState("store", write_fault=fault))
        store_faults.update(Picture(Origin("live", "east"), past=past))
    assert capsys.readouterr().err.count("Cannot add to the history") == 2
