"""The commands for a person who knows ssh, scp and Ansible.

Each turns its options into a tool's arguments and calls it through `Shell`, so the rules that hold
for an assistant hold here too. What differs is the caller: no size limit, and no end to the wait.
"""
