"""What a layout needs of each device's memory."""
