"""Many kinds of LightningModule, for comparing a cell with a stock `Trainer`."""
