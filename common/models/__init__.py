"""Model families, as LightningModules."""
