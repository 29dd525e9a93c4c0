groups:
  - name: rollcall
    rules:
      - alert: RollcallContradicted
        expr: max by (cluster) (rollcall_contradicted_nodes) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Rollcall says that an instance is gone, but its kubelet is alive.
          description: The agent touches nothing on that Node. Find it by its RollcallContradicted Event, and run `rollcall why`.
      - alert: RollcallGhostNodes
        expr: max by (cluster) (rollcall_ghost_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nodes have outlived their instances.
          description: Check that fencing is on and has places free, and read the Nodes' Events.
      - alert: RollcallRepaired
        expr: max by (cluster, outcome) (increase(rollcall_repairs_total{outcome!="refused"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: Rollcall has terminated or rebooted a machine.
          description: Run `rollcall recoveries`, and `rollcall why` on the Node.
      - alert: RollcallRepairRefused
        expr: max by (cluster) (increase(rollcall_repairs_total{outcome="refused"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The stack has refused to repair a machine.
          description: Run `rollcall recoveries --open` to see which, and why.
      - alert: RollcallNeedsAttention
        expr: max by (cluster) (rollcall_needs_attention_nodes) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A Node in trouble will not be repaired without a person.
          description: Its NeedsAttention Event says why.
      - alert: RollcallStuckNodes
        expr: max by (cluster) (rollcall_stuck_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Fences have begun that cannot end.
          description: The Nodes' Events say what is in the way.
      - alert: RollcallSilentNodes
        # By any state, so that a machine which goes from running to impaired to stopped does not start the wait again.
        expr: max by (cluster) (rollcall_silent_nodes{state!="shutting_down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Kubelets are silent on machines that EC2 has not terminated.
          description: Their NodeSilent Events, or `rollcall ghosts`, say what EC2 sees and what to do.
      - alert: RollcallSlowShutdown
        expr: max by (cluster) (rollcall_silent_nodes{state="shutting_down"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Instances are stuck shutting down, so their pods cannot be freed.
          description: Run `rollcall ghosts`, and force their termination in EC2.
      - alert: RollcallSuspectNodes
        expr: max by (cluster, kind) (rollcall_suspect_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nodes have not been Ready for an hour, and their instances are probably gone.
          description: Run `rollcall ghosts`, and check them in EC2.
      - alert: RollcallActionsFailing
        expr: sum by (cluster, action) (increase(rollcall_actions_total{outcome="failed"}[10m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent's writes keep failing.
          description: Its log has the API server's errors.
      - alert: RollcallUnreachable
        # absent() alone would let any cluster's agent hide another's that has vanished.
        expr: >-
          max by (cluster) (rollcall_reachable) == 0
          or (max by (cluster) (max_over_time(rollcall_reachable[1d])) unless max by (cluster) (rollcall_reachable))
          or absent(max_over_time(rollcall_reachable[1d]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No agent can reach Rollcall, so nothing is fenced.
          description: The agent's /readyz and its log give the cause.
      - alert: RollcallTableInDoubt
        expr: max by (cluster) (rollcall_table_stale) > 0 or max by (cluster) (rollcall_open_breakers) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rollcall's table is stale, or its breaker is open.
          description: Nodes whose instance vanished with no event may not be fenced. Run `rollcall doctor`.
