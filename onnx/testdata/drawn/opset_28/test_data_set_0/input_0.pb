
JÐc