# @package _global_
condition_of: owner_field
