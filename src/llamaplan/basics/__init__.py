"""Small tools that every layer needs: users' text, sizes, folders and safe writes."""
