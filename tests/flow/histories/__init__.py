"""Random histories of two admins, who each have a checkout with the inventories of two clusters that share a registry.

steps.py chooses what happens, team.py does it, and oracle.py and pins.py judge it by one rule. What a node's users get, by default or under
a version's name, changes only for a reason that the run can name. Otherwise the node keeps its image.

The judges know what has been asked for and what users see. They import nothing of the collection, and never read a lock file.
"""
