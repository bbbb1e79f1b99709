"""What the processes of one run share: its findings, its settings and the care of its outputs.

The first process hosts the run, in a scratch folder. The others find that folder by a fork, or
through the environment. They use only files and locks, so there is no thread or socket that a
script could disturb, and what a process has posted outlasts it.
"""

RUN_VARIABLE = "NPUCORE_RUN"
