"""Why does a fine-tuned model memorise a trivial rule without learning it?"""
