# Worker processes on this machine.
_target_: common.launch.node.NodeLauncher
devices: auto        # every visible GPU, or else every core; or cpu, or a list such as [0, 2]
slots_per_device: 1  # workers on each; packs fill a GPU better than more workers do
