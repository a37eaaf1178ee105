"""One LightningModule per task: its batches, loss and scores."""
