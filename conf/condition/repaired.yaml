# @package _global_
condition_of: owner_field
# The fork is the published one. The repair lies in the Foundation that the experiment names.
