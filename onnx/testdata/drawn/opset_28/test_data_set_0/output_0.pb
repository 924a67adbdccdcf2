
JÐcÒcÓcÔcÖcØcÙcÚcÜcÞcßcàcâcäc