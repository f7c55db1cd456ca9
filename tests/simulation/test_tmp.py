import time, cProfile, pstats
from tests.simulation.world import *
def test_x():
    for p in (2,3):
        assert World(usual_tables(p)).run()
        t=time.process_time()
        for i in range(10):
            w=World(usual_tables(p),i); assert w.run()
        print(p,(time.process_time()-t)/10,[n.steps for n in w], w.now)
    pr=cProfile.Profile(time.thread_time); pr.enable()
    for i in range(10):
        assert World(usual_tables(2),i).run()
    pr.disable(); pstats.Stats(pr).sort_stats("cumtime").print_stats(90)
